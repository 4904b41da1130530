"""GitHub's webhooks."""

import hmac
import json
import uuid
from urllib.parse import urlencode

from tests.support.fake_github import shapes

NOTE_EVENTS = {
    "comment": "issue_comment",
    "review": "pull_request_review",
    "inline": "pull_request_review_comment",
}
EVENTS = frozenset({"issues", "pull_request", "check_run", "status", *NOTE_EVENTS.values()})


def about_thread(site, thread, action, actor, previous):
    payload = {"action": {"retitled": "edited", "pushed": "synchronize"}.get(action, action)}
    if field := {"edited": "body", "retitled": "title"}.get(action):
        payload["changes"] = {field: {"from": previous or ""}}
    if thread.kind == "pull":
        payload |= {"number": thread.number, "pull_request": shapes.pull(site, thread)}
    else:
        payload["issue"] = shapes.issue(site, thread)
    _send(site, thread.repo, "issues" if "issue" in payload else "pull_request", actor, payload)


def about_note(site, note, action, actor, previous):
    shape, payload = shapes.note(site, note), {"action": action}
    if action == "edited":
        payload["changes"] = {} if previous is None else {"body": {"from": previous}}
    if note.kind == "comment":
        payload |= {"comment": shape, "issue": shapes.issue(site, note.thread)}
    else:
        payload["pull_request"] = shapes.pull(site, note.thread, full=False)
    if note.kind == "inline":
        payload["comment"] = shape
    if note.kind == "review":
        payload["action"] = "submitted" if action == "created" else action
        payload["review"] = shape | {"state": shape["state"].lower(), "body": note.body or None}
    _send(site, note.thread.repo, NOTE_EVENTS[note.kind], actor, payload)


def about_check(site, repo, result):
    if result.log is None:
        _send(site, repo, "status", repo.owner, {"sha": result.commit, "state": result.state})
    else:
        pending = result.state == "pending"
        run = {"head_sha": result.commit, "conclusion": None if pending else result.state}
        payload = {"action": "created" if pending else "completed", "check_run": run}
        _send(site, repo, "check_run", repo.owner, payload)


def _send(site, repo, event, actor, payload):
    text = json.dumps(
        payload | {"repository": shapes.repo(site, repo), "sender": shapes.user(actor)}
    )
    for hook in site.hooks_of(repo, event):
        body = (urlencode({"payload": text}) if hook.form else text).encode()
        headers = {
            "Content-Type": f"application/{'x-www-form-urlencoded' if hook.form else 'json'}",
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": str(uuid.uuid4()),
        }
        if hook.secret:
            digest = hmac.new(hook.secret.encode(), body, "sha256").hexdigest()
            headers["X-Hub-Signature-256"] = f"sha256={digest}"
        site.courier.send(hook.url, headers, body)
