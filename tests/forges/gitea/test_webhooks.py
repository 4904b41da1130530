"""Webhooks as Gitea 1.25.5 sent them, and spoilt copies. Nothing here needs a server."""

import hmac
import json
from pathlib import Path
from urllib.parse import quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from forgebot.errors import BadSignature, MalformedWebhook
from forgebot.forges.gitea import hooks
from forgebot.forges.model import StateChanged, Webhook
from forgebot.forges.signatures import payload_of
from forgebot.forges.watcher import PollHint
from tests.forges.scene import adapter
from tests.support.forge_site import WEBHOOK_SECRET


@pytest.fixture
async def forge():
    table = {"kind": "forgejo", "url": "http://127.0.0.1:9", "token": "unused"}
    made = adapter(table | {"webhook_secret": WEBHOOK_SECRET})
    yield made
    await made.close()


def captured(name):
    webhook = json.loads((Path(__file__).parent / "webhooks" / f"{name}.json").read_bytes())
    headers = {key.lower(): value for key, value in webhook["headers"].items()}
    return headers, webhook["body"].encode()


def signed(kind, body, brand="gitea"):
    signature = hmac.new(WEBHOOK_SECRET.encode(), body, "sha256").hexdigest()
    return {f"x-{brand}-event-type": kind, f"x-{brand}-signature": signature}, body


def failed_run(repo_id, commit):
    """Forgejo's webhook for a failed run of Actions, cut down to the fields that matter."""
    run = {"id": 5, "status": "failure", "commit_sha": commit, "repository": {"id": int(repo_id)}}
    body = json.dumps({"action": "failure", "run": run, "prior_status": "running"})
    return signed("action_run_failure", body.encode(), "forgejo")


def altered(name, change):
    headers, body = captured(name)
    change(payload := json.loads(body))
    return signed(headers["x-gitea-event-type"], json.dumps(payload).encode())


async def events(forge, webhook):
    return await forge.read(forge.verify(*webhook))


async def test_an_edit_by_someone_else_keeps_the_author(forge):
    (event,) = await events(forge, captured("issue-comment-edited-by-other"))
    assert (event.remark.author.login, event.edit.editor.login) == ("alice", "bob")


async def test_a_pull_request_from_a_fork_comes_with_its_head(forge):
    (event,) = await events(forge, captured("pr-opened-from-fork"))
    head = event.subject.head
    assert (event.key, event.remark.text) == ("body:1:3", "@bot check my fork")
    assert (head.ref, head.branch, head.repo_id) == ("refs/pull/3/head", "patch-1", "2")


async def test_a_deleted_fork_has_no_branch(forge):
    def delete_fork(payload):
        payload["pull_request"]["head"] |= {"repo": None, "repo_id": -1}

    (event,) = await events(forge, altered("pr-opened-from-fork", delete_fork))
    assert (event.subject.head.branch, event.subject.head.repo_id) == (None, None)


async def test_a_merge_is_a_closing(forge):
    (event,) = await events(forge, captured("pr-merged"))
    assert isinstance(event, StateChanged)
    assert not event.subject.is_open


async def test_a_label_repeats_the_body_but_says_nothing(forge):
    assert await events(forge, captured("issue-label-added")) == []


async def test_forgejos_own_headers_are_enough(forge):
    headers, body = captured("issue-comment-created")
    expected = await events(forge, (headers, body))
    assert await events(forge, signed("issue_comment", body, "forgejo")) == expected != []


async def test_a_failed_run_of_forgejos_actions_points_at_its_commit(forge):
    webhook = forge.verify(*failed_run("7", "a" * 40))
    assert forge.watcher.hint(webhook) == PollHint.of_failure(7, "a" * 40)
    assert await forge.read(webhook) == []
    assert webhook.kind in hooks.EVENTS
    with pytest.raises(MalformedWebhook):
        forge.watcher.hint(Webhook(webhook.kind, b'{"run": null}'))


def test_look_alike_headers_count_for_nothing(forge):
    headers, body = captured("pr-review-comment")
    assert headers["x-github-event"] == "pull_request_comment"
    assert forge.verify(headers, body).kind == "pull_request_review_comment"
    with pytest.raises(BadSignature):
        forge.verify({key: value for key, value in headers.items() if "gitea" not in key}, body)


async def test_the_unsigned_event_header_cannot_turn_a_comment_into_a_body(forge):
    headers, body = captured("issue-comment-edited-by-other")
    replayed = await events(forge, (headers | {"x-gitea-event-type": "issues"}, body))
    assert [event.remark.kind for event in replayed] == ["comment"]


@pytest.mark.parametrize("name", ["issue-comment-created", "issue-comment-form-encoded"])
def test_the_signature_covers_the_json(forge, name):
    headers, body = captured(name)
    assert json.loads(forge.verify(headers, body).payload)["action"] == "created"
    with pytest.raises(BadSignature):
        forge.verify(headers, body.replace(b"bot", b"bob"))


@given(st.text())
def test_any_text_survives_a_form(text):
    headers = {"content-type": "application/x-www-form-urlencoded; charset=utf-8"}
    assert payload_of(headers, f"payload={quote_plus(text)}".encode()) == text.encode()


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"null", b'"text"', b"{} {}", b"\xff", b'{"a":' * 100_000],
    ids=lambda body: repr(body[:6]),
)
def test_what_is_not_a_json_object_is_malformed(forge, body):
    with pytest.raises(MalformedWebhook):
        forge.verify(*signed("issues", body))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("issue-opened", {"issue": None}),
        ("issue-opened", {"issue": []}),
        ("issue-opened", {"repository": None}),
        ("issue-opened", {"action": 7}),
        ("issue-comment-created", {"comment": None}),
        ("pr-review-comment", {"review": None}),
    ],
)
async def test_a_known_event_of_the_wrong_shape_is_malformed(forge, name, change):
    with pytest.raises(MalformedWebhook):
        await events(forge, altered(name, lambda payload: payload.update(change)))


async def test_unknown_events_and_actions_are_ignored(forge):
    assert await events(forge, signed("push\x00é" * 1000, b'{"issue": 7}')) == []
    assert await forge.read(Webhook("issues", b'{"action": "pinned", "issue": 7}')) == []


@pytest.mark.parametrize("change", [{"user": None}, {"original_author": "someone-elsewhere"}])
async def test_null_bodies_extra_fields_and_absent_authors(forge, change):
    def spoil(payload):
        payload["issue"] |= {"body": None, "novelty": {"a": [1]}, **change}

    (event,) = await events(forge, altered("issue-opened", spoil))
    assert (event.remark.text, event.remark.author.id) == ("", "-1")
