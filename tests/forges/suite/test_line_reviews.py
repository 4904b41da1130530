"""A review's comments stand on their lines, or in its summary, and are posted once."""

import asyncio

import httpx
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from forgebot.errors import ForgeUnavailable
from forgebot.forges.review_text import DiffLine, LineComment, NewReview
from tests.forges.scene import FILE
from tests.support import handing_over
from tests.support.review_requests import requests_for_review
from tests.support.waiting import PATIENCE

LINES = [f"line {number}\n" for number in range(1, 31)]


def on(key, path=FILE, *, old=None, new=None, **more):
    return LineComment(key=key, path=path, line=DiffLine(old=old, new=new), text=f"{key}.", **more)


async def post(scene, pull, *comments, commit=None):
    review = NewReview(key="r1", commit=commit or scene.commit, summary="Sum.", comments=comments)
    return await scene.forge.reviews.post(pull.place, review, scene.bot.account)


async def written(scene, pull):
    """The bot's summaries, and its inline comments by their first word."""
    remarks = await scene.forge.reviews.remarks(await scene.forge.subject(pull.place))
    own = [each for each in remarks if each.author == scene.bot.account]
    assert all(each.verdict in (None, "comment") for each in own)
    inline = {each.text.partition(".")[0]: each for each in own if each.line}
    assert len(inline) == sum(bool(each.line) for each in own)
    return [each.text for each in own if each.text and not each.line], inline


async def head_is(scene, pull, commit):
    async with asyncio.timeout(PATIENCE):
        while not await scene.forge.code.changes(pull.place, commit):
            await asyncio.sleep(0.2)


async def test_added_removed_and_unchanged_lines_ranges_and_renamed_files(site, scene):
    scene.fill()
    other = [line.replace("line", "row") for line in LINES]
    before = {FILE: "".join(LINES), "old name.py": "".join(other), "gone.py": "a\nb\n"}
    handing_over.push(site, scene.project, "main", before)
    after = {
        FILE: "".join([*LINES[:4], "new 5\n", "new 6\n", "new 7\n", *LINES[5:]]),
        "new name.py": "".join([*other[:9], "changed\n", *other[10:]]),
        "old name.py": None,
        "gone.py": None,
    }
    scene.commit = handing_over.push(site, scene.project, "topic", after, start="main")
    pull = site.open_pull(scene.bob, scene.project, "topic")
    renamed, fix = {"path": "new name.py", "old_path": "old name.py"}, "```\n/close\n```"
    comments = (
        on("added", new=5),
        on("removed", old=5),
        on("unchanged", old=7, new=9),
        on("range", new=7, start=DiffLine(new=6), suggestion=fix, replaced="new 6\nnew 7\n"),
        on("renamed", new=10, **renamed),
        on("renamed-old", old=10, **renamed),
        on("deleted", "gone.py", old=2, start=DiffLine(old=1)),
    )
    posted = await post(scene, pull, *comments)
    assert await post(scene, pull, *comments) == posted

    [summary], inline = await written(scene, pull)
    assert summary.startswith("Sum.\n\n<!--")
    assert {k: (r.line.path, r.line.number, r.line.old_side) for k, r in inline.items()} == {
        "added": (FILE, 5, False),
        "removed": (FILE, 5, True),
        "unchanged": (FILE, 9, False),
        "range": (FILE, 7, False),
        "renamed": ("new name.py", 10, False),
        "renamed-old": ("new name.py", 10, True),
        "deleted": ("gone.py", 2, True),
    }
    assert {k: c.id for k, c in posted.comments.items()} == {k: r.id for k, r in inline.items()}
    [block] = [each for each in MarkdownIt().parse(inline["range"].text) if each.type == "fence"]
    assert (block.info, block.content) == {
        "github": ("suggestion", f"{fix}\n"),
        "gitlab": ("suggestion:-1+0", f"{fix}\n"),
    }.get(site.kind, ("diff", "-new 6\n-new 7\n+```\n+/close\n+```\n"))
    if site.kind == "github":
        assert [note.start for note in site.thread_of(pull).notes if note.start] == [6, -1]
    else:
        assert "Lines 6 to 7" in inline["range"].text
    assert not getattr(site, "commands_run", None)


async def test_a_head_that_moved_puts_no_comment_on_a_wrong_line(site, scene):
    pull = scene.pull()
    reviewed = site.commit(scene.project, "same.py", "a\nb\n", branch="topic")
    moved = handing_over.push(site, scene.project, "topic", {FILE: "0\n0\n1\n2\n3\n4\n5\n"})
    await head_is(scene, pull, moved)
    comments = on("shifted", new=3), on("same", "same.py", new=2)
    posted = await post(scene, pull, *comments, commit=reviewed)
    [summary], inline = await written(scene, pull)
    assert inline["same"].line.number == 2
    if site.kind in ("github", "gitlab"):
        assert {each.extra.commit for each in site.posts(pull, scene.bot) if each.path} == {
            reviewed
        }
        assert inline["shifted"].line.number == 3
    else:
        assert [*posted.comments] == [*inline] == ["same"]
        assert f"{FILE} `, line 3, as of {reviewed[:10]}:\n\nshifted." in summary


async def test_a_commit_that_was_forced_away_loses_no_comment(site, scene):
    pull = scene.pull()
    moved = handing_over.push(site, scene.project, "topic", {FILE: "other\n"}, start="main")
    await head_is(scene, pull, moved)
    posted = await post(scene, pull, on("F1", new=3))
    [summary], _ = await written(scene, pull)
    # GitLab keeps every version of the diff.
    is_placed = site.kind == "gitlab"
    assert ("F1" in posted.comments, "F1." in summary) == (is_placed, not is_placed)


async def test_a_line_that_is_refused_goes_into_the_summary_alone(site, scene):
    pull = scene.pull()
    posted = await post(scene, pull, on("good", new=2), on("bad", new=99))
    [summary], inline = await written(scene, pull)
    is_refused = site.kind in ("github", "gitlab")
    assert {*posted.comments} == {*inline} == ({"good"} if is_refused else {"good", "bad"})
    assert ("bad." in summary) == is_refused


async def test_a_review_that_broke_off_is_finished_without_repeats(site, scene):
    pull, comments = scene.pull(), (on("F1", new=1), on("F2", new=2))
    if site.kind not in ("github", "gitlab"):
        left = {"body": "F1. Left over", "path": FILE, "new_position": 1}
        path = f"/repos/{scene.project.name}/pulls/{pull.number}/reviews"
        draft = {"event": "PENDING", "body": "-", "comments": [left]}
        site.gitea.api("POST", path, draft, user=scene.bot)
    writes = []

    def lose_the_first_answer(response):
        if response.request.method == "POST" and not writes:
            writes.append(response)
            raise httpx.ReadError("lost")

    scene.watch(lose_the_first_answer)
    with pytest.raises(ForgeUnavailable):
        await post(scene, pull, *comments)
    posted = await post(scene, pull, *comments)
    summaries, inline = await written(scene, pull)
    assert (len(summaries), {*inline}, {*posted.comments}) == (1, {"F1", "F2"}, {"F1", "F2"})
    assert "Left over" not in inline["F1"].text


async def test_an_answer_follows_its_line_or_else_links_to_it(site, scene):
    scene.fill()
    handing_over.push(site, scene.project, "main", {FILE: "".join(LINES)})
    lines = [*LINES[:9], "ten\n", *LINES[10:19], "twenty\n", *LINES[20:]]
    handing_over.push(site, scene.project, "topic", {FILE: "".join(lines)}, start="main")
    pull, forge, bot = site.open_pull(scene.bob, scene.project, "topic"), scene.forge, scene.bot
    asked = [(FILE, 10, "Moves?"), (FILE, 20, "Goes?"), (FILE, -10, "Removed?")]
    site.review(scene.alice, pull, inline=asked)
    notes = await forge.reviews.remarks(await forge.subject(pull.place))
    notes = {each.text[:-1]: each for each in notes if each.line}
    moved = handing_over.push(site, scene.project, "topic", {FILE: "".join(["new\n", *lines[:15]])})
    await head_is(scene, pull, moved)
    for name, note in notes.items():
        place, marker = replace(pull.place, line=note.line), f"<!-- {name} -->"
        made = await forge.post(place, f"{name}. Yes.\n\n{marker}")
        assert await forge.find_post(place, marker, bot.account) == made
    apart, inline = await written(scene, pull)
    if site.kind in ("github", "gitlab"):
        assert (apart, [each.line for each in inline.values()]) == (
            [],
            [notes[name].line for name in inline],
        )
        return
    last_rows = {name: (r.line.number, r.hunk.split("\n")[-1]) for name, r in inline.items()}
    assert last_rows == {"Moves": (11, "+ten"), "Removed": (10, "-line 10")}
    [answer] = apart
    assert f"]({notes['Goes'].url}) on ` {FILE} `, line 20, which has since changed" in answer


async def test_discussions_are_answered_and_resolved_and_the_bot_is_asked_again(site, scene):
    pull, reviews = scene.pull(), scene.forge.reviews
    handing_over.request_review(site, scene.alice, pull, scene.bot)
    posted = await post(scene, pull, on("F1", new=1), on("F2", new=2), on("F3", new=3))
    first, second, third = posted.comments.values()
    await scene.forge.post(replace(pull.place, line=third.line), "Reply.")
    assert (await written(scene, pull))[1]["Reply"].line.number == 3
    if site.kind not in ("github", "gitlab"):
        path = f"/repos/{scene.project.name}/issues/{pull.number}/timeline"
        kinds = [each["type"] for each in site.gitea.api("GET", path) if "review" in each["type"]]
        # The request is taken back before the review. Forgejo has the reply inside that.
        apart = ["review"] * (site.gitea.kind == "gitea")
        assert kinds == ["review_request", "review_request", "review", *apart]

    assert await reviews.resolved(pull.place) == set()
    site.resolve(scene.alice, next(p for p in site.posts(pull, scene.bot) if p.id == first.id))
    can_resolve = await reviews.resolve(pull.place, second)
    assert can_resolve == (site.kind in ("github", "gitlab"))
    assert await reviews.resolved(pull.place) == {first.id, *[second.id] * can_resolve}

    for _ in range(2):
        await reviews.clear_request(pull.place, scene.bot.account)
    handing_over.request_review(site, scene.alice, pull, scene.bot)
    assert requests_for_review(site, pull) == [scene.bot.login] * 2
