"""Records as the JSON of GitLab's API."""

import hashlib

from tests.support.fake_forge.records import stamp

GHOST = {"id": 2, "username": "ghost", "name": "Ghost User", "state": "active"}
RUNNERS_TOKEN = "GR1348941runners-token"
PLURALS = {"issue": "issues", "pull": "merge_requests"}


def time(seconds):
    return stamp(seconds, "milliseconds")


def user(record):
    shape = {"id": record.id, "username": record.login, "name": record.login, "state": "active"}
    return GHOST if record.deleted else shape


def project(site, record):
    kind = "user" if record.owner.kind == "User" else "group"
    # On a real GitLab, a user's namespace need not have the user's id.
    return {
        "id": record.id,
        "path": record.short_name,
        "path_with_namespace": record.name,
        "namespace": {"id": record.owner.id, "kind": kind, "full_path": record.owner.login},
        "default_branch": record.default_branch,
        **record.settings,
        "visibility": "private" if record.private else "public",
        "web_url": f"{site.url}/{record.name}",
        "http_url_to_repo": f"{site.url}/{record.name}.git",
        "ssh_url_to_repo": f"git@127.0.0.1:{record.name}.git",
    }


def page(site, record):
    return f"{site.url}/{record.repo.name}/-/{PLURALS[record.kind]}/{record.number}"


def thread(site, record):
    shape = {
        "id": record.id,
        "iid": record.number,
        "project_id": record.repo.id,
        "title": record.title,
        "description": record.body,
        "state": "closed" if record.closed else "opened",
        "author": user(record.author),
        "created_at": time(record.created),
        "updated_at": time(record.updated),
        "closed_at": time(record.closed),
        "discussion_locked": record.locked or None,
        "labels": list(record.labels),
        "assignees": [user(each) for each in record.assignees],
        "web_url": page(site, record),
        "user_notes_count": sum(note.kind != "system" for note in record.notes),
    }
    if record.kind == "issue":
        return shape | {"confidential": record.confidential}
    shape |= {"draft": record.title.lower().startswith(("draft:", "[draft]", "(draft)"))}
    shape |= {"reviewers": [user(each) for each in record.reviewers]}
    shape |= {"sha": record.sha, "merged_at": None, "target_project_id": record.repo.id}
    shape |= {"source_branch": record.branch, "target_branch": record.base}
    shape |= {"diff_refs": {"head_sha": record.sha}, "merge_commit_sha": record.merged_as}
    shape |= {"state": "merged"} if record.merged_as else {}
    shape |= {"detailed_merge_status": "not_open" if record.closed else "mergeable"}
    shape |= {"source_project_id": record.head_repo.id}
    return shape | ({} if record.head_repo is record.repo else {"allow_collaboration": False})


def discussion_id(record):
    return hashlib.sha1(str((record.root or record).id).encode()).hexdigest()


def note(record):
    shape = {
        "id": record.id,
        "type": "DiffNote" if record.path else "DiscussionNote" if record.root else None,
        "body": record.body,
        "author": user(record.author),
        "created_at": time(record.created),
        "updated_at": time(record.updated),
        "system": record.kind == "system",
        "noteable_id": record.thread.id,
        "noteable_iid": record.thread.number,
        "noteable_type": "Issue" if record.thread.kind == "issue" else "MergeRequest",
        "confidential": record.internal,
        "internal": record.internal,
    }
    if record.path:
        shape["resolved"] = (record.root or record).resolved
        shape["position"] = {
            "head_sha": record.commit or record.thread.sha,
            "position_type": "text",
            "old_path": record.path,
            "new_path": record.path,
            "old_line": -record.line if record.line < 0 else None,
            "new_line": record.line if record.line > 0 else None,
        }
    return shape


def discussion(notes):
    single = len(notes) == 1 and not notes[0].path
    shaped = [note(each) for each in notes]
    return {"id": discussion_id(notes[0]), "individual_note": single, "notes": shaped}


def status(record):
    is_job = record.log is not None
    return {
        "id": record.id,
        "sha": record.commit,
        "name": record.name,
        "status": {"failure": "failed"}.get(record.state, record.state),
        "description": record.summary or None,
        "target_url": None if is_job else "https://ci.example.test/1",
        "allow_failure": record.optional,
        "finished_at": None if record.state == "pending" else time(record.created),
    }


def step(record):
    shape = {"id": record.id, "user": user(record.actor), "created_at": time(record.created)}
    if record.label:
        action = "add" if record.action == "labeled" else "remove"
        return shape | {"action": action, "label": {"id": 1, "name": record.label}}
    return shape | {"state": record.action}
