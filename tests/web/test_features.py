"""What the page says of deliveries, rules and rooms."""

import re
import time

import msgspec
import pytest

from forgebot.features.delivery import records
from forgebot.features.delivery.state import DiffSize, Evidence, FileSize, Review, Verification
from forgebot.features.delivery.tables import VerifiedDeliveryRow
from forgebot.features.rules.tables import EventRow, RuleRow
from forgebot.forges.model import Check, Head, Place
from forgebot.model.run_options import ResumePoint, RunOptions
from forgebot.services.findings.model import Finding
from forgebot.services.questions import service
from forgebot.services.questions.askers import AGENT
from forgebot.store.tables import MessageRow, ThreadRow
from tests.web import stage
from tests.web.scene import Scene


@pytest.fixture
async def scene(web):
    return Scene(web)


async def page(web, path):
    return (await web.ask("GET", path)).raise_for_status().text


def words(html):
    return " ".join(re.sub(r"<[^>]+>", "", html).split())


def sequel(run_id, **options):
    place = Place(repo_id="Alice/Widgets", kind="issue", number=1)
    return msgspec.json.encode(
        ResumePoint(run_id=run_id, place=place, options=RunOptions(**options))
    )


def change_delivery(tx, name, **changes):
    row = tx.get_one(VerifiedDeliveryRow, name)
    row.state = msgspec.json.encode(msgspec.structs.replace(records.state_of(row), **changes))
    return row


def with_evidence(tx, number, secret="s3cret"):
    commit = f"{number:02}" * 20
    output = "".join(f"line {n}\n" for n in range(30)) + f"212 passed with {secret}"
    sizes = FileSize("src/cache.py", 40, 7), FileSize("tests/<b>.py", 12, 0)
    diff = DiffSize(files=3, added=53, removed=7, largest=sizes)
    finding = Finding(
        id="F2",
        severity="minor",
        file="src/cache.py",
        line=9,
        title="A vague name",
        text="Say what <i>x</i> holds.",
    )
    row = change_delivery(
        tx,
        f"d{number}",
        task="Expire the cache <script>hourly</script>.",
        head=Head(commit=commit, ref="", base_branch="main", branch="b", repo_id="Alice/Widgets"),
        verification=Verification(
            commit=commit,
            run_id=f"t{number}-3",
            evidence=(Evidence(("make", "test"), 0, 65, output),),
        ),
        findings={"F1": Finding(id="F1", severity="major", title="Gone"), "F2": finding},
        reviews=[
            Review(commit=commit, base="main", agent="codex", findings={"F2": "minor"}, diff=diff)
        ],
        checks=(
            Check(name="build", state="success"),
            Check(name="forgebot/verify", state="success"),
            Check(name="lint", state="failure", summary="3 errors", url="javascript:alert(1)"),
        ),
    )
    change_delivery(
        tx,
        row.id,
        policy=msgspec.structs.replace(records.state_of(row).rules, required_checks=("e2e",)),
    )


async def test_a_merge_card_holds_all_that_the_decision_needs(web, scene):
    question = await scene.ask_to_merge(7, "Expire the cache")
    assert "The forge has not been asked yet." in await page(web, "/inbox")
    await web.gateway.db.write(lambda tx: with_evidence(tx, 7, stage.FORGE_TOKEN))
    assert f'href="/inbox/{question}"' in await page(web, "/")
    for path in ("/inbox", f"/inbox/{question}", scene.link(question)):
        html = await page(web, path)
        for part in (
            "Merge “Expire the cache”?",
            "Expire the cache &lt;script&gt;hourly&lt;/script&gt;.",
            "3 files, +53 −7, at 0707070707 into main",
            "src/cache.py+40 −7 tests/&lt;b&gt;.py+12 −0 and 1 more",
            "passed make test 1 min 5 s line 21",
            "212 passed with ***",
            "By codex: nothing that blocks. Earlier findings that are gone: 1.",
            "F2 minor A vague name src/cache.py:9 Say what &lt;i&gt;x&lt;/i&gt; holds.",
            "Checks failed lint 3 errors passed build required, not reported e2e",
        ):
            assert part in words(html), path
        assert ("/Alice/Widgets/pulls/107" in html, "javascript:" in html) == (True, False)


async def test_only_a_deliverys_own_words_are_rendered_as_markdown(web, scene):
    question = await scene.ask_to_merge(7, "A change")
    await scene.ask("Deploy?\nRun `deploy`.")

    def move_on(tx, stage):
        service.find(tx, question).detail = "Say `/retry`."
        change_delivery(tx, "d7", stage=stage)

    for name, shown in (("halted", "<code>/retry</code>"), ("plan_approval", "`/retry`")):
        await web.gateway.db.write(lambda tx, name=name: move_on(tx, name))
        html = await page(web, "/inbox")
        assert (shown in html, "Run `deploy`." in html) == (True, True)


async def test_an_ended_delivery_says_how_and_its_runs_name_their_stage(web, scene):
    def end(tx, number, outcome):
        row = change_delivery(tx, f"d{number}", stage="ended", outcome=outcome, since=time.time())
        row.open_in = None
        tx.get_one(ThreadRow, f"t{number}").sqlmodel_update(
            {"run": f"t{number}-1", "last_result": "done"}
        )

    for number, outcome in enumerate(("merged", "rejected", "stopped", "live"), 1):
        await scene.ask_to_merge(number, "A change")
        # The last thread has had a run since.
        name, at = f"t{number}-1", time.time() + (60 if outcome == "live" else -60)
        await web.add(stage.run(name, at=at, sequel=sequel(name, label="verifying")))
        await web.gateway.db.write(lambda tx, n=number, o=outcome: end(tx, n, o))
    results = re.findall(r'<span class="result \w+">(\w+)', await page(web, "/"))
    assert sorted(results) == ["done", "merged", "rejected", "stopped"]
    assert "Delivery rejected" in words(await page(web, "/runs/t2-1"))
    assert "verifying" in await page(web, "/runs")


async def test_rules_show_their_runs_questions_times_and_a_broken_config(web, scene):
    def ask(tx):
        return service.ask(web.gateway, tx, AGENT, "Which?", thread_id="t1", run_id="t1-1")[0].id

    event = EventRow(
        key="cron/1", at=1, source="cron", type="tick", subject="", rules=b'["nightly"]'
    )
    said = {"author": "rule nightly", "text": "", "url": "", "addressed": True, "at": 1}
    await web.add(
        stage.thread(1),
        stage.run("t1-1", sequel=sequel("t1-1", owner="rule:nightly")),
        [event, RuleRow(name="nightly", last_run="t1-1", cron_at=4_000_000_000)],
        [
            MessageRow(
                id="m",
                key="rule/nightly/cron/1",
                thread_id="t1",
                state="done",
                run_id="t1-1",
                **said,
            )
        ],
    )
    html = await page(web, "/rules")
    assert re.search(r"at 07:06 UTC on Tue 2 Oct\. Last run [\w ]+: done", words(html))
    assert '<a href="/runs/t1-1"><bdi>nightly' in html
    question = await web.gateway.db.write(ask)
    web.gateway.config_problem = {"subject": "The config is broken", "text": "line 3", "at": 1}
    html = await page(web, "/rules")
    assert f'href="/inbox/{question}"' in html
    assert ("waits for an answer" in html, ": done" in words(html)) == (True, False)
    assert "The config is broken. line 3" in words(html)


async def test_a_room_shows_what_waits_and_whom_a_mention_missed(web, scene):
    await scene.open_room()
    ann = await scene.join("Ann Lee")
    await ann("request_approval", action="deploy", details="Now.", maxWaitMs=0)
    assert "1 to approve" in await page(web, "/rooms")
    assert f'<a href="/rooms/{scene.room["id"]}"><bdi>Room team' in await page(web, "/inbox")
    text = "@Ann Lee and @Bob: mail a@b.org about `@cache` in @scope/pkg"
    sent = await scene.api("POST", "/rooms/team/messages", {"text": text})
    assert sent["unmatched"] == ["@bob"]
    assert "unmatched" not in await scene.api("POST", "/rooms/team/messages", {"text": "@all go"})
    assert re.findall(r"No member was called (\S+),", words(await page(web, "/rooms/team"))) == [
        "@bob"
    ]
    await scene.api("POST", "/rooms/team/close")
    assert "Ann Lee closed" in words(await page(web, "/rooms/team"))
