"""Files, trees, statuses and merges."""

import base64

from tests.support.fake_forge.records import CheckResult
from tests.support.fake_forge.web import Reply, error, first
from tests.support.fake_github.repo_routes import DOWNLOAD_TOKEN, REPO, route


def _pull(repo, number):
    return first(each for each in repo.threads if (each.kind, each.number) == ("pull", int(number)))


@route("GET", REPO + "/contents/{path+}")
def contents(site, request, repo, path):
    ref = request.query.get("ref", repo.default_branch)
    if (content := repo.git.blob(ref, path)) is None:
        raise error(404, "Not Found")
    return {
        "type": "file",
        "path": path,
        "sha": repo.git.ask("rev-parse", f"{ref}:{path}"),
        "size": len(content),
        "encoding": "base64",
        "content": base64.encodebytes(content).decode() if len(content) <= 2**20 else "",
        "download_url": f"{site.url}/raw/{repo.name}/{ref}/{path}?token={DOWNLOAD_TOKEN}",
    }


@route("PUT", REPO + "/contents/{path+}")
def write(site, request, repo, path):
    branch = request.json["branch"]
    if request.json.get("sha") != repo.git.ask("rev-parse", "--verify", f"{branch}:{path}"):
        raise error(409, f"{path} does not match")
    text = base64.b64decode(request.json["content"]).decode()
    sha = repo.git.commit(branch, path, text, parent=branch)
    site.follow_branches(repo, site.author(request))
    return Reply(201, {"content": None, "commit": {"sha": sha}})


@route("POST", REPO + "/git/refs")
def add_ref(site, request, repo):
    repo.git.run("update-ref", request.json["ref"], request.json["sha"], "")
    return Reply(201, {"ref": request.json["ref"], "object": {"sha": request.json["sha"]}})


@route("GET", REPO + "/git/trees/{name}")
def tree(site, request, repo, name):
    keys = ("mode", "type", "sha", "path")
    return {"sha": name, "tree": [dict(zip(keys, e, strict=True)) for e in repo.git.tree(name)]}


@route("GET", REPO + r"/compare/{base}\.\.\.{head}")
def compare(site, request, repo, base, head):
    if not (counts := repo.git.ask("rev-list", "--left-right", "--count", f"{base}...{head}")):
        raise error(404, "Not Found")
    behind, ahead = (bool(int(count)) for count in counts.split())
    return {"status": [["identical", "ahead"], ["behind", "diverged"]][behind][ahead]}


@route("GET", REPO + "/pulls/{number}/files")
def files(site, request, repo, number):
    def shape(change):
        old, new, hunks = change
        return {"filename": new, "patch": hunks} | (
            {"previous_filename": old} if old != new else {}
        )

    pull = _pull(repo, number)
    return site.page(request, list(repo.git.changes(pull.base, pull.sha)), shape)


@route("POST", REPO + "/statuses/{commit}")
def add_status(site, request, repo, commit):
    given = request.json
    assert len(given["description"]) <= 140
    fields = {"name": given["context"], "state": given["state"], "summary": given["description"]}
    repo.checks.append(CheckResult(id=site.new_id(), commit=commit, log=None, **fields))
    return Reply(201, {"state": given["state"]})


@route("PUT", REPO + "/pulls/{number}/merge")
def merge(site, request, repo, number):
    pull = _pull(repo, number)
    if request.json.get("sha", pull.sha) != pull.sha:
        raise error(409, "Head branch was modified. Review and try the merge again.")
    squash = request.json.get("merge_method") == "squash"
    if pull.closed or not (made := repo.git.merge(pull.base, pull.sha, squash)):
        raise error(405, "Pull Request is not mergeable")
    pull.merged_as = made
    site.change_state(pull, False, site.author(request))
    if repo.settings.get("delete_branch_on_merge") and pull.head_repo is repo:
        repo.git.run("update-ref", "-d", f"refs/heads/{pull.branch}")
    return {"sha": made, "merged": True}


@route("GET", REPO + "/rules/branches/{name}")
def rules(site, request, repo, name):
    return site.page(request, repo.rules.get(name, []), dict)


@route("GET", REPO + "/branches/{name}")
def branch(site, request, repo, name):
    first(each for each in repo.git.branches() if each == name)
    checks = repo.protections.get(name, {"enforcement_level": "off", "contexts": []})
    protection = {"enabled": name in repo.protections, "required_status_checks": checks}
    return {"name": name, "protection": protection}


@route("GET", REPO + "/branches/{name}/protection")
def protection(site, request, repo, name):
    raise error(404, "Not Found")  # As for anyone but an administrator.
