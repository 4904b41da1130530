"""A run's page as the server draws it, and the lists that lead to it."""

import asyncio
import html
import re
import time

import msgspec
import pytest
from sqlmodel import select

from forgebot.app.upkeep import history
from forgebot.errors import ForgeUnavailable
from forgebot.forges.code import PullState
from forgebot.forges.model import Check, Head, Subject
from forgebot.model.run_options import RunOptions
from forgebot.model.state import Request, ThreadState
from forgebot.model.work import Work
from forgebot.reports import words
from forgebot.runs import story
from forgebot.store.story_tables import RunWorkRow
from forgebot.store.tables import CooldownRow, HistoryRow, IgnoredRow, MessageRow
from forgebot.web import markup, pull_states
from forgebot_agents import wire
from tests.support.fake_forge.oauth import GitLabWithOAuth
from tests.support.waiting import eventually
from tests.web import stage
from tests.web.stage import ALICE, PLACE, at_work
from tests.web.team import Team


async def page(web, path, **query):
    return (await web.ask("GET", path, **query)).raise_for_status().text


def read(source):
    return " ".join(html.unescape(re.sub("<.*?>", "", source)).split())


async def report(web, event, run_id="t1-1"):
    await web.gateway.db.write(lambda tx: story.record(web.gateway, tx, run_id, event))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("# Plan\n**a** `b`\nc", "<h3>Plan</h3><p><strong>a</strong> <code>b</code><br />c</p>"),
        ("<img src=x><!-- hi -->", "<p>&lt;img src=x&gt;&lt;!-- hi --&gt;</p>"),
        ("[a](javascript:b) [c](/logout)", "<p>[a](javascript:b) [c](/logout)</p>"),
        (
            "![<a>](http://x/y)",
            '<p><a href="http://x/y" rel="noreferrer">[image: &lt;a&gt;]</a></p>',
        ),
        (
            "[![CI](http://x/badge)](http://x/ci)",
            '<p><a href="http://x/ci" rel="noreferrer">[image: CI]</a></p>',
        ),
        ("```state done\n<b>\n```", "<pre><code>&lt;b&gt;</code></pre>"),
        ("a|\n-:|", '<table><thead><tr><th class="to-right">a</th></tr></thead></table>'),
        ("***\n\n***secret***", "<p>***</p><p>***secret***</p>"),
    ],
)
def test_markdown_runs_nothing_loads_nothing_and_keeps_masks(text, shown):
    assert str(markup.markdown(text)).replace("\n", "") == shown


def test_a_huge_message_is_shown_whole_as_text():
    assert markup.markdown("<[" * 20_000).count("&lt;[") == 20_000


@pytest.mark.parametrize(
    "text",
    [
        "[a] " * 500 + "\n\n[a]: http://x/" + "y" * 2000,
        "a|" * 300 + "\n" + "-|" * 300 + "\nb" * 300,
    ],
    ids=["a link that is used often", "a table of missing cells"],
)
def test_a_message_that_would_swell_is_shown_as_text(text):
    assert markup.markdown(text) == f'<p class="typed">{text}</p>'


def test_a_diffs_lines_are_numbered_and_stay_text():
    shown = markup.hunks("@@ -7,2 +9,2 @@\n same\n-<b>\n+new\n")
    assert re.findall(r'class="(\w+)" data-line="(\d*)">(.*)', shown)[1:] == [
        ("same", "9", " same"),
        ("removed", "8", "-&lt;b&gt;"),
        ("added", "10", "+new"),
    ]


@pytest.mark.both_databases
async def test_a_transcript_is_paged_searched_masked_and_forgotten(web):
    async def numbers(**query):
        source = await page(web, "/runs/t1-1/transcript", **query)
        ends = re.findall(r'id="(earlier|later)"', source)
        return [int(n) for n in re.findall(r"Step (\d+)", source)], ends

    await web.add(at_work(), at_work(2))
    items = [wire.TranscriptItem("tool", f"Step {n}: 100%" + "!" * (n == 7)) for n in range(1, 251)]
    await report(web, wire.Transcribed(items=tuple(items)))
    leak = wire.TranscriptItem("result", f"\0<b>{stage.FORGE_TOKEN}")
    await report(web, wire.Transcribed(items=(leak,)), "t2-1")
    assert await numbers() == (list(range(151, 251)), ["earlier"])
    assert await numbers(before=151) == (list(range(51, 151)), ["earlier", "later"])
    middle = await page(web, "/runs/t1-1/transcript", before=151)
    assert re.search('id="earlier".*Step 51:.*Step 150:.*id="later"', middle, re.DOTALL)
    assert await numbers(after=0) == (list(range(1, 101)), ["later"])
    assert await numbers(after=250) == await numbers(q="1%") == ([], [])
    assert await numbers(q="sTeP 7: 100%!") == ([7], [])
    assert "250 items match" in await page(web, "/runs/t1-1/transcript", q="step")
    assert "&lt;b&gt;***" in await page(web, "/runs/t2-1/transcript")
    assert "0 items match" in await page(web, "/runs/t2-1/transcript", q=stage.FORGE_TOKEN[:9])
    assert (await web.ask("GET", "/runs/t1-1/transcript", after="x")).status_code == 400
    await web.gateway.db.write(lambda tx: history.forget(tx, time.time() + 1))
    assert await numbers() == ([], [])


async def test_a_diff_is_masked_outlasts_a_failed_look_and_links_to_what_is_long(web):
    def file(path, patch, state="pushed"):
        return wire.FileChange(path=path, state=state, added=1, patch=patch)

    await web.add(at_work())
    files = file("<a>", f"+{stage.ADMIN}\n", "uncommitted"), file("long", "+LONG\n" * 15_000)
    await report(web, wire.Changed(base="main", files=files, left_out=3))
    await report(web, wire.Changed(detail="git took too long"))
    shown = read(await page(web, "/runs/t1-1"))
    assert "5 files, +2 −0, against main This may be out of date." in shown
    assert "<a> not committed +1 −0 +*** long +1 −0 See its diff" in shown
    assert (await page(web, "/runs/t1-1/changes")).count("+LONG") == 15_000


async def test_the_page_never_waits_for_the_forge(web, monkeypatch):
    answer, asked = asyncio.Event(), []

    async def pull(_, place):
        asked.append(place.number)
        await answer.wait()
        if len(asked) > 1:
            raise ForgeUnavailable(f"503 for {stage.FORGE_TOKEN}")
        head = Head(commit="c", ref="r", base_branch="main", branch="b", repo_id="1")
        about = {"title": "Mend it", "url": "https://x/9", "author": ALICE, "is_open": True}
        return PullState(subject=Subject(place=place, head=head, **about))

    async def checks(repo_id, commit):
        return [Check(name="lint", state="success"), Check(name="unit", state="failure")]

    async def shows(text):
        while text not in (shown := read(await page(web, "/runs/t1-1"))):
            await asyncio.sleep(0.02)
        return shown

    monkeypatch.setattr(type(web.gateway.forges["home"].code), "pull", pull)
    monkeypatch.setattr(web.gateway.forges["home"], "checks", checks)
    monkeypatch.setattr(pull_states, "FRESH_SECONDS", 0)
    work = Work(pulls={9: "https://x/9"}, pushes=[wire.Push("b", "", "c" * 40)])
    await web.add(at_work(), [RunWorkRow(run_id="t1-1", work=msgspec.json.encode(work))])
    for _ in range(2):
        assert "Pushed to b, now at cccccccccc" in await shows("Asking the forge")
    await eventually(lambda: asked)
    assert asked == [9]
    answer.set()
    shown = await shows("The forge cannot be asked: 503 for ***")
    assert re.search("#9 Mend it open .* failed unit passed lint", shown)


async def test_a_steer_is_stored_under_its_senders_name_or_refused_with_its_text(web):
    async def steer(run, text):
        return await web.http.post(f"/runs/{run}/steer", data={"csrf": csrf, "text": text})

    ended = [*stage.thread(2, run="t2-1"), *stage.run("t2-1")]
    await web.add(at_work(), ended, at_work(3, RunOptions(access="read")))
    csrf = await web.sign_in()
    for run, text, status, why in [
        ("t1-1", " \r\n", 400, "there is no text"),
        ("t1-1", "x" * 20_001, 400, "20,001 characters"),
        ("t1-1", "/reset", 400, "write commands in the thread"),
        ("t1-1", "/allow pypi.org", 400, "write commands in the thread"),
        ("t1-1", "/Stop\nit is wrong", 400, "write commands in the thread"),
        ("t2-1", "Too late", 409, "this run has ended"),
        ("t3-1", "Edit it", 409, "takes no messages"),
    ]:
        refused = await steer(run, text)
        assert (refused.status_code, why in refused.text) == (status, True)
        assert text.strip() in refused.text
    assert (await steer("t1-1", "/login is\r\nblank")).is_redirect
    stored = select(MessageRow.thread_id, MessageRow.author, MessageRow.text)
    rows = await web.gateway.db.read(lambda db: db.exec(stored).all())
    assert rows == [("t1", "operator", "/login is\nblank")]
    assert ['id="steer"' in await page(web, f"/runs/t{n}-1") for n in (1, 2, 3)] == [1, 0, 0]
    assert 'id="steer"' not in await page(web, "/runs/t1-1", token=stage.VIEWER)


async def test_an_allowed_user_steers_under_their_own_name(serve):
    with GitLabWithOAuth() as site:
        team = Team(site, serve)
        await team.start()
        await team.work(team.hers, "t1", state=at_work()[0].state)
        async with team.browser(team.alice) as alice, team.browser(team.bob) as bob:
            assert 'id="steer"' in (await alice.get("/runs/t1-1")).text
            assert (await bob.post("/runs/t1-1/steer", text="Mine")).status_code == 404
            assert (await alice.post("/runs/t1-1/steer", text="Faster")).status_code == 303
        stored = select(MessageRow.author, MessageRow.text)
        rows = await team.web.gateway.db.read(lambda db: db.exec(stored).all())
        assert rows == [(team.alice.login, "Faster")]


async def test_what_is_queued_refused_or_muted_is_shown(web):
    queued = Request(id="m2", texts=("m2",), author=ALICE, place=PLACE, agent="two")
    said = {"author": "alice", "text": "Then *this*", "url": "", "addressed": True, "at": 1}
    refusal = "There is no agent called `nope`.\n@bot:nope go"
    muted = msgspec.json.encode(ThreadState(muted=True))
    await web.add(
        at_work(requests=[queued]),
        [MessageRow(id="m2", key="m2", thread_id="t1", **said)],
        stage.thread(2, run="t2-1", state=muted),
        stage.run("t2-1", at=100),
        [HistoryRow(thread_id="t2", run_id=None, at=200, kind="refusal", text=refusal)],
    )
    overview = read(await page(web, "/"))
    assert "1 more request is queued behind this run." in overview
    assert "There is no agent called nope." in overview
    assert "Asked by alice for two Then this" in read(await page(web, "/runs/t1-1"))
    stopped = read(await page(web, "/runs/t2-1"))
    assert "The thread was stopped" in stopped
    assert re.search("since this run .*There is no agent called.* @bot:nope go", stopped)


@pytest.mark.both_databases
async def test_threads_and_runs_are_found_by_run_url_and_requester(web):
    await web.add(stage.thread(1), stage.run("t1-1"), stage.run("t1-2", requester="Bob"))
    await web.add(stage.thread(12), stage.run("t12-1"))
    for typed, threads, runs in [
        ("t1-2", {"t1"}, {"t1-2"}),
        ("https://bot.example.org/runs/t12-1?page=2", {"t12"}, {"t12-1"}),
        (f"{stage.FORGE_URL}/Alice/Widgets/issues/1#issuecomment-5", {"t1"}, {"t1-1", "t1-2"}),
        ("@bob task", {"t1"}, {"t1-2"}),
        ("%", set(), set()),
    ]:
        assert set(re.findall(r'id="thread-(\w+)"', await page(web, "/", q=typed))) == threads
        assert set(re.findall(r'id="run-([\w-]+)"', await page(web, "/runs", q=typed))) == runs


async def test_retry_leads_to_the_next_runs_own_address(web):
    await web.add(stage.thread(1, run="t1-1"), stage.run("t1-1", at=100))
    assert (await web.ask("GET", "/runs/t1-1", follow="yes")).status_code == 200
    await web.add(stage.run("t1-2", at=200), stage.run("t1-3", at=300))
    assert (await web.ask("GET", "/runs/t1-1", follow="yes")).headers["location"] == "/runs/t1-2"
    missing = await web.ask("GET", "/runs/t1-1/recording")
    assert (missing.status_code, "Back to the overview" in missing.text) == (404, True)


async def test_a_timeline_names_each_day_and_tells_an_outage_once(web):
    days = [HistoryRow(thread_id="t1", run_id="t1-1", at=at, kind="push", text="") for at in (1, 2)]
    await web.add(at_work(), days, stage.moment("t1-1", "attempt", "claude starts"))
    assert (await page(web, "/runs/t1-1")).count('class="day"') == 2
    states = ["queued", "queued The forge is down."] * 3 + ["running", "queued"]
    entries = words.entries({"kind": "state", "text": text} for text in states)
    assert [each["text"] for each in entries] == [*states[:2], "running", "queued"]


async def test_problems_name_a_wrong_secret_and_resting_agents(web):
    async def problems():
        return [each["subject"] for each in (await web.get("/v1/state"))["problems"]]

    *others, last = (
        CooldownRow(host="local", agent=name, until=time.time() + 600, ending="quota", strikes=1)
        for name in web.gateway.settings.runs.sequence
    )
    await web.add(others)
    assert await problems() == []
    await web.add([last])
    await web.http.post("/webhooks/home", json={}, headers={"X-Gitea-Signature": "00"})
    assert await problems() == [
        "Every agent is resting",
        "A webhook for home had a wrong signature",
    ]


async def test_an_ignored_mention_shows_its_text(web):
    about = {"ref": "home:a/b#1", "url": "", "author": "eve", "reason": "of another name"}
    await web.add([IgnoredRow(key="k", at=1, is_mention=False, excerpt="<b> @bottle", **about)])
    assert "&lt;b&gt; @bottle" in await page(web, "/ignored", q="bottle")
    await web.gateway.db.write(lambda tx: history.forget(tx, 2))
    assert await web.gateway.db.read(lambda db: db.get(IgnoredRow, "k").excerpt) == ""
