"""GitHub's own example webhooks, and broken ones."""

import hmac
import json
from functools import cache

import httpx
import pytest

from forgebot.errors import BadSignature, MalformedWebhook
from forgebot.forges.github.webhooks import ACTIONS
from forgebot.forges.model import StateChanged
from tests.forges.scene import adapter, texts
from tests.support.fake_github.openapi import OCTOKIT


@cache
def examples(edition="api.github.com"):
    listed = json.loads((OCTOKIT / "webhooks-examples" / edition / "index.json").read_bytes())
    return {event["name"]: event["examples"] for event in listed}


def example(kind, action):
    return json.loads(json.dumps(next(e for e in examples()[kind] if e["action"] == action)))


@pytest.fixture
async def forge():
    made = adapter(
        {"kind": "github", "url": "https://github.com", "token": "t", "webhook_secret": "s"}
    )
    await made.client.http.aclose()
    made.client.http = httpx.AsyncClient(transport=httpx.MockTransport(answer))
    yield made
    await made.close()


def answer(request):
    """The API, as far as the examples need it: any review, but none of its comments."""
    if request.url.path.endswith("/comments"):
        return httpx.Response(200, json=[])
    review = example("pull_request_review", "submitted")["review"]
    return httpx.Response(200, json=review | {"id": int(request.url.path.rpartition("/")[2])})


def verified(forge, kind, body):
    signature = f"sha256={hmac.digest(b's', body, 'sha256').hex()}"
    return forge.verify({"x-github-event": kind, "x-hub-signature-256": signature}, body)


async def read(forge, kind, payload):
    return await forge.read(verified(forge, kind, json.dumps(payload).encode()))


@pytest.mark.parametrize("edition", ["api.github.com", "ghes-35"])
@pytest.mark.parametrize("kind", ACTIONS)
async def test_every_example_of_a_handled_event_parses(forge, edition, kind):
    for payload in examples(edition)[kind]:
        events, action = await read(forge, kind, payload), payload["action"]
        topic = payload.get("pull_request") or payload["issue"]
        source = payload.get("comment") or payload.get("review") or topic
        previous = payload.get("changes", {}).get("body", {}).get("from", source["body"])
        is_empty_review = "review" in payload and not source["body"]
        if action in ("closed", "reopened"):
            assert [type(event) for event in events] == [StateChanged]
        elif "old_issue" in payload.get("changes", {}):
            assert events == []
        elif action in ("opened", "created", "submitted") or previous != source["body"]:
            said = [source["body"]] if source["body"] else []
            assert [texts(event) for event in events] == ([] if is_empty_review else [said])
            assert all(event.remark.author.login == source["user"]["login"] for event in events)
        else:
            assert events == []
        for event in events:
            assert event.subject.place.number == topic["number"]
            assert event.repo.name == payload["repository"]["full_name"]


async def test_every_example_of_another_event_is_ignored(forge):
    others = {kind: found for kind, found in examples().items() if kind not in ACTIONS}
    assert {"ping", "push"} <= others.keys()
    for kind, found in others.items():
        for payload in found:
            assert await read(forge, kind, payload) == []


async def test_a_transferred_issue_does_not_ask_again(forge):
    payload = example("issues", "opened")
    payload["changes"] = {"old_issue": payload["issue"], "old_repository": payload["repository"]}
    assert await read(forge, "issues", payload) == []


async def test_a_deleted_fork_and_a_deleted_author(forge):
    payload = example("pull_request", "opened")
    payload["pull_request"] |= {"user": None, "body": None}
    payload["pull_request"]["head"]["repo"] = None
    (event,) = await read(forge, "pull_request", payload)
    assert (event.remark.author.login, event.remark.text) == ("ghost", "")
    assert (event.subject.head.repo_id, event.subject.head.branch) == (None, None)


@pytest.mark.parametrize("body", [b"", b"[]", b"null", b"{", b'{"a":' * 100_000, b"\xff"], ids=len)
def test_what_is_not_a_json_object_is_malformed_once_it_is_signed(forge, body):
    with pytest.raises(BadSignature):
        forge.verify({"x-github-event": "issues", "x-hub-signature-256": "sha256=0"}, body)
    with pytest.raises(MalformedWebhook):
        verified(forge, "issues", body)


@pytest.mark.parametrize(
    "change",
    [{"issue": None}, {"comment": None}, {"repository": 1}, {"action": []}, {"comment": {"id": 1}}],
)
async def test_a_known_event_of_the_wrong_shape_is_malformed(forge, change):
    with pytest.raises(MalformedWebhook):
        await read(forge, "issue_comment", example("issue_comment", "created") | change)
