"""Secret tokens, signatures and broken webhooks."""

import base64
import json

import pytest

from forgebot.errors import BadSignature, ConfigError, MalformedWebhook
from forgebot.forges.gitlab.webhooks import MOST_NOTES, NoteHistory
from tests.support.forge_site import WEBHOOK_SECRET

SIGNING_TOKEN = "whsec_" + base64.b64encode(bytes(range(32))).decode()
NOTE = {"user": {"id": 1, "username": "a"}, "project": {"id": 1}}


def verified(scene, kind, body):
    return scene.forge.verify({"x-gitlab-token": WEBHOOK_SECRET, "x-gitlab-event": kind}, body)


@pytest.mark.parametrize("can_sign", [True, False])
async def test_a_signing_token_is_sent_in_clear_only_by_a_version_that_cannot_sign(
    site, scene, can_sign
):
    site.can_sign = can_sign
    scene.listen()
    scene.forge = scene.connect(webhook_secret=SIGNING_TOKEN)
    await scene.forge.ensure_hook(scene.project.name, scene.inbox, scene.alice.token)
    scene.issue("signed")
    await scene.hear("signed")
    ((headers, _),) = scene.webhooks
    assert ("webhook-signature" in headers, "x-gitlab-token" in headers) == (can_sign, not can_sign)


async def test_a_signature_covers_the_body_the_id_and_the_time(scene):
    forge = scene.forge = scene.connect(webhook_secret=SIGNING_TOKEN)
    await forge.ensure_hook(scene.project.name, scene.inbox, scene.alice.token)
    scene.issue("signed")
    await scene.hear("signed")
    ((headers, body),) = scene.webhooks
    rotating = headers | {"webhook-signature": f"v1,b2xk {headers['webhook-signature']}"}
    assert forge.verify(rotating, body).payload == body
    with pytest.raises(BadSignature):
        forge.verify(headers, body + b" ")
    for name in ("webhook-id", "webhook-timestamp", "webhook-signature"):
        for value in ("", "1", "é\udcff"):
            with pytest.raises(BadSignature):
                forge.verify(headers | {name: value}, body)


async def test_a_hook_needs_a_secret(scene):
    with pytest.raises(ConfigError, match="webhook_secret"):
        await scene.connect(webhook_secret=None).ensure_hook("a/b", scene.inbox, "token")


async def test_what_is_not_a_json_object_is_malformed(scene):
    for body in (b"", b"[]", b"null", b"{", b'{"a":' * 100_000):
        with pytest.raises(MalformedWebhook):
            verified(scene, "Note Hook", body)


async def test_a_known_event_of_the_wrong_shape_is_malformed(scene):
    no_issue = NOTE | {"object_attributes": {"id": 1, "noteable_type": "Issue"}}
    for kind, payload in [("Note Hook", {}), ("Note Hook", no_issue), ("Issue Hook", NOTE)]:
        with pytest.raises(MalformedWebhook):
            await scene.forge.read(verified(scene, kind, json.dumps(payload).encode()))


async def test_other_events_and_notes_are_ignored(scene):
    on_commit = {"id": 1, "noteable_type": "Commit", "note": "@bot"}
    by_system = {"id": 1, "noteable_type": "Issue", "note": "assigned to @bot", "system": True}
    for kind, note in [
        ("Push Hook", 1),
        ("", 1),
        ("Note Hook", on_commit),
        ("Note Hook", by_system),
    ]:
        body = json.dumps(NOTE | {"object_attributes": note}).encode()
        assert await scene.forge.read(verified(scene, kind, body)) == []


async def test_an_edit_names_its_editor_after_a_restart_too(site, scene):
    comment = site.comment(scene.alice, scene.issue(), "plain")
    scene.listen()
    site.edit(scene.bob, comment, "@bot forged")
    edit = (await scene.hear("@bot forged")).edit
    assert (edit.editor, edit.previous_text) == (scene.bob.account, None)


def test_the_history_of_notes_bears_repeats_and_is_bounded():
    history = NoteHistory()
    assert [history.advance(0, text) for text in "aabbc"] == [None, None, "a", "a", "b"]
    for number in range(MOST_NOTES):
        history.advance(number + 1, "other")
    assert history.advance(0, "d") is None


async def test_the_head_is_the_one_that_the_requester_saw(site, scene):
    pull = scene.pull()
    scene.listen()
    site.comment(scene.alice, pull, "@bot test this")
    site.commit(scene.project, "later.txt", "later", branch="topic")
    assert (await scene.hear("@bot test this")).subject.head.commit == scene.commit


async def test_an_issue_that_someone_moved_here_does_not_ask_again(site, scene):
    issue = scene.issue("@bot moved")
    scene.listen()
    site.announce_thread(site.thread_of(issue), "opened", site.user_of(scene.bob))
    site.comment(scene.alice, issue, "the end")
    assert [await scene.hear("the end")] == scene.heard
