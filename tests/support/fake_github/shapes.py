"""Records as GitHub's JSON. Fields that say nothing are filled in from its description."""

from tests.support.fake_forge.records import stamp

GHOST = {"id": 10137, "login": "ghost", "type": "User"}
CLONE_TOKEN = "AATEMPORARYCLONETOKEN"
_STATES = {"comment": "COMMENTED", "approve": "APPROVED", "request_changes": "CHANGES_REQUESTED"}


def node_id(writing):
    return f"node-{writing.id}"


def user(record):
    return (
        GHOST if record.deleted else {"id": record.id, "login": record.login, "type": record.kind}
    )


def repo(site, record):
    return {
        "id": record.id,
        "name": record.short_name,
        "full_name": record.name,
        "owner": user(record.owner),
        "private": record.private,
        "archived": record.archived,
        **record.settings,
        "default_branch": record.default_branch,
        "html_url": f"{site.url}/{record.name}",
        "clone_url": f"{site.url}/{record.name}.git",
        "ssh_url": f"git@127.0.0.1:{record.name}.git",
        "temp_clone_token": CLONE_TOKEN if record.private else "",
    }


def _page(site, thread):
    kind = "pull" if thread.kind == "pull" else "issues"
    return f"{site.url}/{thread.repo.name}/{kind}/{thread.number}"


def _api(site, thread, kind):
    return f"{site.api_url}/repos/{thread.repo.name}/{kind}/{thread.number}"


def _writing(record):
    return {
        "id": record.id,
        "node_id": node_id(record),
        "user": user(record.author),
        "body": record.body,
        "created_at": stamp(record.created),
        "updated_at": stamp(record.updated),
    }


def _thread(site, thread):
    return _writing(thread) | {
        "number": thread.number,
        "title": thread.title,
        "state": "closed" if thread.closed else "open",
        "closed_at": stamp(thread.closed),
        "locked": thread.locked,
        "labels": [{"name": name} for name in thread.labels],
        "assignees": [user(each) for each in thread.assignees],
        "html_url": _page(site, thread),
    }


def issue(site, thread):
    shape = _thread(site, thread)
    shape["comments"] = sum(note.kind == "comment" for note in thread.notes)
    if thread.kind == "pull":
        shape["pull_request"] = {"url": _api(site, thread, "pulls")}
    return shape


def pull(site, thread, *, full=True):
    def side(record, branch, sha):
        return {"ref": branch, "sha": sha, "repo": repo(site, record), "user": user(record.owner)}

    return {
        **_thread(site, thread),
        # A pull request and its issue have different ids.
        "id": thread.id + 5_000_000,
        "draft": thread.is_draft,
        "head": side(thread.head_repo, thread.branch, thread.sha),
        "base": side(thread.repo, thread.base, "0" * 40),
        **({"maintainer_can_modify": False} if full else {}),
    }


def _hunk(record):
    """GitHub's ends at the line that the comment is on."""
    thread = record.thread
    changes = thread.repo.git.changes(thread.base, record.commit or thread.sha)
    patches = {new: patch for _, new, patch in changes}
    record.hunk = "\n".join(patches.get(record.path, "").split("\n")[: abs(record.line) + 1])
    return record.hunk


def note(site, record):
    page, thread = _page(site, record.thread), record.thread
    if record.kind == "comment":
        return _writing(record) | {
            "html_url": f"{page}#issuecomment-{record.id}",
            "issue_url": _api(site, thread, "issues"),
        }
    shape = _writing(record) | {"pull_request_url": _api(site, thread, "pulls")}
    if record.kind == "inline":
        return shape | {
            "html_url": f"{page}#discussion_r{record.id}",
            "pull_request_review_id": record.review.id,
            "path": record.path,
            "diff_hunk": record.hunk or _hunk(record),
            "line": abs(record.line),
            "original_line": abs(record.line),
            "side": "LEFT" if record.line < 0 else "RIGHT",
            **({"start_line": abs(record.start)} if record.start else {}),
            **({"in_reply_to_id": record.root.id} if record.root else {}),
        }
    del shape["created_at"], shape["updated_at"]
    return shape | {
        "html_url": f"{page}#pullrequestreview-{record.id}",
        "user": None if record.author.deleted else shape["user"],
        "state": "PENDING" if record.pending else _STATES[record.verdict],
        **({} if record.pending else {"submitted_at": stamp(record.created)}),
    }


def step(record):
    shape = {"id": record.id, "event": record.action, "created_at": stamp(record.created)}
    shape |= {"actor": user(record.assignee or record.actor)}
    if record.label:
        return shape | {"label": {"name": record.label, "color": "336699"}}
    if record.action == "review_requested":
        people = {
            "requested_reviewer": user(record.assignee),
            "review_requester": user(record.actor),
        }
        return shape | people | {"actor": user(record.actor)}
    if record.action == "renamed":
        return shape | {"rename": {"from": "", "to": ""}}
    if record.assignee:
        return shape | {"assignee": user(record.assignee), "assigner": user(record.actor)}
    return shape


def hook(record):
    config = {"url": record.url, "content_type": "form" if record.form else "json"}
    config |= {"secret": "********"} if record.secret else {}
    shape = {"id": record.id, "name": "web", "active": record.active}
    return shape | {"events": sorted(record.events), "config": config}
