"""GitLab's webhooks."""

import base64
import hmac
import json
import uuid
from datetime import UTC, datetime

from tests.support.fake_gitlab import shapes

EVENTS = {
    "issues_events": "Issue Hook",
    "confidential_issues_events": "Confidential Issue Hook",
    "merge_requests_events": "Merge Request Hook",
    "note_events": "Note Hook",
    "confidential_note_events": "Confidential Note Hook",
    "pipeline_events": "Pipeline Hook",
}
_KINDS = {"issue": "issue", "pull": "merge_request"}
_ACTIONS = {"opened": "open", "closed": "close", "reopened": "reopen"}


def _times(writing):
    def shown(seconds):
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"

    return {"created_at": shown(writing.created), "updated_at": shown(writing.updated)}


def _thread(site, thread):
    shape = shapes.thread(site, thread) | _times(thread)
    shape["author_id"], shape["url"] = shape.pop("author")["id"], shape.pop("web_url")
    return shape | ({"last_commit": {"id": shape.pop("sha")}} if thread.kind == "pull" else {})


def about_thread(site, thread, action, actor, previous):
    changes = {
        "edited": {"description": {"previous": previous, "current": thread.body}},
        "opened": {"description": {"previous": None, "current": thread.body}},
        "retitled": {"title": {"previous": previous, "current": thread.title}},
        "assigned": {"assignees": {"previous": [], "current": [shapes.user(actor)]}},
        "unassigned": {"assignees": {"previous": [shapes.user(actor)], "current": []}},
        "review_requested": {"reviewers": {"previous": [], "current": [shapes.user(actor)]}},
        "ready_for_review": {"title": {"previous": "Draft: ", "current": thread.title}},
        "labeled": {"labels": {"previous": [], "current": [{"id": 1}]}},
        "unlabeled": {"labels": {"previous": [{"id": 1}], "current": []}},
        "reviewed": {"reviewers": dict.fromkeys(("previous", "current"), (shapes.user(actor),))},
    }.get(action, {})
    pushed = {"oldrev": thread.heads[-2]} if action == "pushed" else {}
    action = "approved" if action == "approved" else _ACTIONS.get(action, "update")
    payload = {"object_kind": _KINDS[thread.kind], "changes": changes}
    payload["object_attributes"] = _thread(site, thread) | {"action": action, **pushed}
    payload["assignees"] = [shapes.user(each) for each in thread.assignees]
    payload["reviewers"] = [shapes.user(each) for each in thread.reviewers]
    flag = f"{'confidential_' * thread.confidential}{shapes.PLURALS[thread.kind]}_events"
    _send(site, thread.repo, flag, actor, payload)


def about_note(site, note, action):
    shape, thread = shapes.note(note) | _times(note), note.thread
    shape["author_id"], shape["note"] = shape.pop("author")["id"], shape.pop("body")
    del shape["confidential"], shape["noteable_iid"]
    shape |= {
        "action": "create" if action == "created" else "update",
        "discussion_id": shapes.discussion_id(note),
        "updated_by_id": note.editor and note.editor.id,
        "url": f"{shapes.page(site, thread)}#note_{note.id}",
    }
    payload = {"object_kind": "note", "object_attributes": shape}
    payload[_KINDS[thread.kind]] = _thread(site, thread)
    flag = f"{'confidential_' * (thread.confidential or note.internal)}note_events"
    # `user` is the author, even when someone else made the edit.
    _send(site, thread.repo, flag, note.author, payload)


def about_check(site, repo, result):
    pipeline = {"sha": result.commit, "status": shapes.status(result)["status"]}
    payload = {"object_kind": "pipeline", "object_attributes": pipeline, "merge_request": None}
    _send(site, repo, "pipeline_events", repo.owner, payload)


def _send(site, repo, flag, actor, payload):
    project = shapes.project(site, repo) | {"namespace": repo.owner.login}
    body = json.dumps(payload | {"user": shapes.user(actor), "project": project}).encode()
    for hook in site.hooks_of(repo, flag):
        name, sent = str(uuid.uuid4()), str(int(site.now()))
        headers = {"Content-Type": "application/json", "X-Gitlab-Event": EVENTS[flag]}
        headers |= {"Idempotency-Key": name, "webhook-id": name, "webhook-timestamp": sent}
        if hook.secret:
            headers["X-Gitlab-Token"] = hook.secret
        if hook.signing_token:
            key = base64.b64decode(hook.signing_token.removeprefix("whsec_"))
            digest = hmac.digest(key, f"{name}.{sent}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(digest).decode()}"
        site.courier.send(hook.url, headers, body)
