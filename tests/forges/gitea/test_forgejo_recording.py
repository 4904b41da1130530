"""Webhooks as Forgejo 11.0.1 sent them, read against what its API then answered."""

import gzip
import json

import pytest

from forgebot.config.rule_checks import FORGE_TYPES
from forgebot.errors import BadSignature
from forgebot.forges.model import StateChanged, Written
from tests.forges.gitea.record_forgejo import RECORDING
from tests.forges.scene import FILE, adapter, said, serving
from tests.support.forge_site import WEBHOOK_SECRET

RECORDED = json.loads(gzip.decompress(RECORDING.read_bytes()))


@pytest.fixture
async def forge():
    def answer(path, headers, body):
        found = RECORDED["api"][path.partition("?")[0].removeprefix("/api/v1")]
        return 200, {}, json.dumps(found).encode()

    with serving(answer) as url:
        table = {"kind": "forgejo", "url": url, "token": "unused"}
        made = adapter(table | {"webhook_secret": WEBHOOK_SECRET})
        yield made
        await made.close()


def sent(name):
    webhook = RECORDED["webhooks"][name]
    return webhook["headers"], webhook["body"].encode()


async def read(forge, name):
    return await forge.read(forge.verify(*sent(name)))


async def test_each_is_signed_and_only_new_text_is_heard(forge):
    heard = {name: said(await read(forge, name)) for name in RECORDED["webhooks"]}
    silent = ("assignment", "label", "review request", "push", "push to the pull request", "merge")
    assert heard == {
        "issue": ["@bot the task"],
        "comment": ["@bot <fix> & 修复\r\nit"],
        "edit": ["@bot something else"],
        "pull": ["@bot the change"],
        "pull comment": ["@bot on the pull request"],
        "inline": ["@bot this line"],
        "inline reply": ["@bot a reply"],
        "review": ["@bot not yet"],
        **{name: [] for name in silent},
    }
    for headers, body in map(sent, heard):
        with pytest.raises(BadSignature):
            forge.verify(headers, body.replace(b"alice", b"carol"))


async def test_an_edit_names_its_editor_and_keeps_its_key(forge):
    (first,), (edited,) = await read(forge, "comment"), await read(forge, "edit")
    assert (edited.key, edited.edit.previous_text) == (first.key, first.remark.text)
    assert (edited.remark.author.login, edited.edit.editor.login) == ("alice", "bob")


async def test_reviews_and_replies_get_their_place_from_the_api(forge):
    names = ("pull comment", "inline", "inline reply", "review")
    events = [event for name in names for event in await read(forge, name)]
    assert all(isinstance(event, Written) and event.edit is None for event in events)
    assert len({event.key for event in events}) == len(names)
    plain, inline, reply, review = (event.remark for event in events)
    assert (plain.kind, plain.line) == ("comment", None)
    (note,) = inline.notes
    assert (note.line.path, note.line.number, note.hunk[-3:]) == (FILE, 2, "\n+2")
    assert (reply.kind, reply.author.login, reply.line) == ("inline", "bob", note.line)
    assert (review.verdict, review.author.login) == ("request_changes", "alice")


async def test_a_merge_is_a_closing(forge):
    (event,) = await read(forge, "merge")
    assert isinstance(event, StateChanged)
    assert (event.subject.is_open, event.subject.head.branch) == (False, "topic")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("assignment", ("issue.assigned", "alice", "bot", "", False)),
        ("label", ("issue.labelled", "bob", "", "bug", False)),
        ("merge", ("pull_request.closed", "alice", "", "", True)),
    ],
)
async def test_the_timeline_says_who_did_what(forge, name, expected):
    hint = forge.watcher.hint(forge.verify(*sent(name)))
    (event,) = await forge.watcher.follow(await forge.repo("1"), hint, FORGE_TYPES)
    assert (event.type, event.actor.login, event.assignee, event.label, event.merged) == expected
