"""Reading what a prompt says of a thread, and what that costs."""

import asyncio
import math
import re
import time
from types import SimpleNamespace

import msgspec

from forgebot.context import compose, gather, plugin
from forgebot.context.reads import Reads
from forgebot.context.snapshot import Snapshot
from forgebot.model.run_options import PLAIN
from forgebot_agents.profiles import BUILT_IN
from tests.forges.scene import FILE


def gate_of(scene):
    async def trusts(author):
        return author == scene.alice.account

    return SimpleNamespace(trusts=trusts)


async def test_a_pull_request_is_read_with_its_files_hunks_and_failing_checks(site, scene):
    pull = scene.pull("The BODY")
    site.set_check(scene.project, scene.commit, "ci/test", "failure", "2 failed")
    notes = [(FILE, 2, "STILL open"), (FILE, 4, "SETTLED")]
    still_open, settled = site.review(scene.alice, pull, "A REVIEW", inline=notes)
    site.reply_inline(scene.alice, settled, "SETTLED too")
    site.resolve(scene.alice, settled)
    site.comment(scene.bob, pull, "A STRANGER")

    found = await gather.snapshot(scene.forge, gate_of(scene), pull.place, None, (), 1e12)
    assert not found.unread
    assert found.topic.subject == await scene.forge.subject(pull.place)
    assert [each.path for each in found.files] == [FILE]
    inline = {each.text: each for each in found.remarks if each.line}
    assert {text: each.is_resolved for text, each in inline.items()} == {
        "STILL open": False,
        "SETTLED": True,
        "SETTLED too": True,
    }
    reader = compose.Reader(bot_id=scene.bot.account.id, seen={}, quoted={}, mask=str)
    text, marks = compose.compose([found], reader)
    note = f"Comment {inline['STILL open'].id} by {scene.alice.login}"
    for words in ("The BODY", "base main", "ci/test: 2 failed", "A REVIEW", note, "+1\n+2\n</code"):
        assert words in text
    assert "SETTLED" not in text
    assert "STRANGER" not in text

    site.edit(scene.alice, still_open, "REWORDED")
    found = await gather.snapshot(scene.forge, gate_of(scene), pull.place, None, (), 1e12)
    reader = compose.Reader(bot_id=scene.bot.account.id, seen=marks, quoted={}, mask=str)
    later, _ = compose.compose([found], reader)
    assert ("REWORDED" in later, "A REVIEW" in later, "BODY" in later) == (True, False, False)

    site.commit(scene.project, "second.py", "x\n", branch="topic")
    assert len(await scene.forge.code.changed_files(pull.place, 1)) == 1


async def test_a_new_issue_costs_three_requests_and_a_comment_by_webhook_none(site, scene):
    scene.fill()
    scene.listen()
    issue, paths = scene.issue("The BODY"), []
    site.comment(scene.alice, issue, "@bot FIRST")
    first = await scene.hear("@bot FIRST")
    scene.watch(lambda response: paths.append(response.url.path))
    reads, asked_at = Reads(scene.forge, gate_of(scene), scene.repo.id), time.time()

    async def read(event, at) -> Snapshot:
        request = SimpleNamespace(url=event.remark.url, at=at)
        return await reads.snapshot(issue.place, [request], 1e12)

    reads.begin(scene.repo, [issue.place], [], [first.remark.url])
    reads.begin_instructions(scene.repo, scene.repo.default_branch, {})
    assert (await read(first, asked_at)).topic.body.text == "The BODY"
    assert await reads.instructions(1e12) == gather.Instructions()
    assert len(paths) == 3, paths  # The issue, `.forgebot.toml` and the decisions.

    site.comment(scene.alice, issue, "SECOND")
    reads.hear(second := await scene.hear("SECOND"))
    paths.clear()
    assert [each.text for each in (await read(second, time.time())).comments] == ["SECOND"]
    assert paths == []

    site.edit(scene.alice, issue, "REWRITTEN")
    reads.hear(await scene.hear("REWRITTEN"))
    found = await read(second, time.time())
    assert [each.text for each in found.remarks] == ["REWRITTEN", "@bot FIRST", "SECOND"]
    assert [each.url for each in found.comments] == [first.remark.url, second.remark.url]


async def test_a_mention_in_a_new_issue_is_read_from_its_webhook(site, scene, monkeypatch):
    monkeypatch.setattr(plugin, "JUST_OPENED_SECONDS", math.inf)
    scene.fill()
    scene.listen()
    issue, paths = scene.issue("@bot go"), []
    opened = await scene.hear("@bot go")
    context = plugin.Context(
        SimpleNamespace(
            db=SimpleNamespace(server=None),
            forges={"home": scene.forge},
            gates={"home": gate_of(scene)},
            profiles=BUILT_IN,
            settings=SimpleNamespace(agents={}),
        )
    )
    scene.watch(lambda response: paths.append(response.url.path))

    async def launch():
        place = issue.place
        thread = SimpleNamespace(forge="home", **msgspec.structs.asdict(place))
        run = SimpleNamespace(session="s", options=PLAIN, place=place, sequence=["claude"])
        state = SimpleNamespace(
            run=run, joined=[SimpleNamespace(url=opened.remark.url, place=place)]
        )
        context.launched(thread, state, scene.repo, [])
        branch = scene.repo.default_branch
        context.branches_listed("s", scene.repo, {f"refs/heads/{branch}": branch})
        reads = context._sessions["s"].reads
        await reads.instructions(1e12)
        return [each.text for each in (await reads.snapshot(place, [], 1e12)).remarks]

    await context.on_forge_event("home", opened, polled=False)
    assert await launch() == ["@bot go"]
    assert [re.findall(r"decisions\.md|\.forgebot\.toml", path) for path in paths] == [
        ["decisions.md"],
        [".forgebot.toml"],
    ]

    site.comment(scene.alice, issue, "and MORE")
    await context.on_forge_event("home", await scene.hear("and MORE"), polled=False)
    assert await launch() == ["@bot go", "and MORE"]


async def test_a_part_that_hangs_is_given_up_and_the_rest_is_kept(scene, monkeypatch):
    issue = scene.issue("The BODY")
    topic = msgspec.structs.replace(await scene.forge.topic(issue.place), comment_count=1)
    monkeypatch.setattr(scene.forge, "comments", lambda subject: asyncio.Future())
    found = await gather.snapshot(scene.forge, gate_of(scene), issue.place, topic, (), 0)
    assert found.unread == {"its comments": "the forge did not answer in time"}
    assert found.trusted == {scene.alice.account.id: True}
