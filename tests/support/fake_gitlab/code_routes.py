"""Files, trees, statuses and merges."""

from urllib.parse import parse_qs

from tests.support.fake_forge.records import CheckResult
from tests.support.fake_forge.web import Reply, error, first
from tests.support.fake_gitlab import shapes
from tests.support.fake_gitlab.routes import PROJECT, THREAD, route


@route("GET", PROJECT + "/repository/files/{path}/raw")
def raw_file(site, request, repo, path):
    if (content := repo.git.blob(request.query.get("ref", "HEAD"), path)) is None:
        raise error(404, "404 File Not Found")
    return Reply(200, content, {"Content-Type": "text/plain"})


@route("POST", PROJECT + "/repository/branches")
def add_branch(site, request, repo):
    repo.git.run("branch", request.json["branch"], request.json["ref"])
    return Reply(201, {"name": request.json["branch"]})


@route("POST", PROJECT + "/repository/commits")
def add_commit(site, request, repo):
    branch, [action] = request.json["branch"], request.json["actions"]
    if (repo.git.blob(branch, action["file_path"]) is None) != (action["action"] == "create"):
        raise error(400, "A file with this name already exists, or doesn't exist")
    sha = repo.git.commit(branch, action["file_path"], action["content"], parent=branch)
    site.follow_branches(repo, request.user)
    return Reply(201, {"id": sha})


@route("GET", PROJECT + "/repository/tree")
def tree(site, request, repo):
    entries = repo.git.tree(f"{request.query['ref']}:{request.query.get('path', '')}")
    keys = ("mode", "type", "id", "name")
    return site.page(request, entries, lambda entry: dict(zip(keys, entry, strict=True)))


@route("GET", PROJECT + "/repository/merge_base")
def merge_base(site, request, repo):
    if not (base := repo.git.ask("merge-base", *parse_qs(request.raw_query)["refs[]"])):
        raise error(400, "Could not find ref")
    return {"id": base}


@route("GET", THREAD + "/diffs")
def diffs(site, request, thread):
    if int(request.query.get("per_page", 20)) >= 30:
        raise error(500, "500 Internal Server Error")  # As 17.9 does.
    changes, keys = (
        thread.repo.git.changes(thread.base, thread.sha),
        ("old_path", "new_path", "diff"),
    )
    return site.page(request, list(changes), lambda change: dict(zip(keys, change, strict=True)))


def _version(thread, head):
    git = thread.repo.git
    base, start = git.ask("merge-base", thread.base, head), git.ask("rev-parse", thread.base)
    return {"base_commit_sha": base, "start_commit_sha": start, "head_commit_sha": head}


@route("GET", THREAD + "/versions")
def versions(site, request, thread):
    return site.page(request, thread.heads[::-1], lambda head: _version(thread, head))


@route("POST", THREAD + "/discussions")
def add_discussion(site, request, thread):
    """An unchanged line needs both of its numbers, and a renamed file both of its paths."""
    at = request.json["position"]
    head, line = at["head_sha"], (at.get("old_line"), at.get("new_line"))
    shas = {f"{name}_commit_sha": at[f"{name}_sha"] for name in ("base", "start", "head")}
    assert (at["position_type"], shas) == ("text", _version(thread, head))
    hunks = thread.repo.git.hunks(thread.base, head).get((at["old_path"], at["new_path"]), [])
    if not any(line in hunk for hunk in hunks):
        raise error(400, '400 Bad request - Note {:line_code=>["must be a valid line code"]}')
    fields = {"path": at["new_path"], "line": line[1] or -line[0], "commit": head}
    text = site.run_commands(request.json["body"])
    note = site.add_note(thread, "inline", request.user, text, **fields)
    return Reply(201, shapes.discussion([note]))


@route("PUT", THREAD + "/discussions/{name}")
def resolve(site, request, thread, name):
    root = first(note for note in thread.notes if shapes.discussion_id(note) == name)
    root.resolved = request.json["resolved"]
    return shapes.discussion([root])


@route("POST", PROJECT + "/statuses/{commit}")
def add_status(site, request, repo, commit):
    name, state = request.json["name"], request.json["state"]
    assert state in ("pending", "running", "success", "failed", "canceled", "skipped")
    earlier = [each.state for each in repo.checks if (each.commit, each.name) == (commit, name)]
    if earlier[-1:] == [state] == ["pending"]:
        raise error(400, "Cannot transition status via :enqueue from :pending")
    for thread in repo.threads:
        # With no pipeline to join, GitLab makes one, which becomes the merge request's.
        head = site.pipelines.get(thread)
        if thread.sha == commit and not (head and head["sha"] == commit):
            site.pipelines[thread] = {"id": site.new_id(), "project_id": repo.id, "sha": commit}
    if "pipeline_id" in request.json:
        joined = {"id": request.json["pipeline_id"], "project_id": repo.id, "sha": commit}
        assert joined in site.pipelines.values()
    fields = {"name": name, "state": state, "summary": request.json["description"]}
    repo.checks.append(made := CheckResult(id=site.new_id(), commit=commit, log=None, **fields))
    return Reply(201, shapes.status(made))


@route("PUT", THREAD + "/merge")
def merge(site, request, thread):
    if request.json.get("sha", thread.sha) != thread.sha:
        raise error(409, f"SHA does not match HEAD of source branch: {thread.sha}")
    git, squash = thread.repo.git, request.json.get("squash")
    if thread.closed or not (made := git.merge(thread.base, thread.sha, squash)):
        raise error(405, "405 Method Not Allowed")
    thread.merged_as = made
    site.change_state(thread, False, request.user)
    if request.json.get("should_remove_source_branch"):
        git.run("update-ref", "-d", f"refs/heads/{thread.branch}")
    return shapes.thread(site, thread)
