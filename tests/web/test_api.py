"""What the API and the pages say."""

import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from forgebot.store import database
from forgebot.store.tables import (
    AliasRow,
    CooldownRow,
    ForgeRow,
    IgnoredRow,
    InboundEventRow,
    PostRow,
    RepoRow,
)
from forgebot.web import probes
from tests.web import stage
from tests.web.stage import FORGE_TOKEN, FORGE_URL

DAY = 86_400


def ids(items):
    return [item["id"] for item in items]


def ignored(key, reason, ref="home:Alice/Widgets#1"):
    return IgnoredRow(key=key, at=1, is_mention=True, ref=ref, url="", author="eve", reason=reason)


async def test_state_is_paged_and_filtered(web):
    await web.add(*map(stage.thread, (1, 2, 3)), stage.thread(4, title="100% Done", url=None))
    await web.add(
        stage.thread(0, status="waiting", reason="For codex."), stage.moment("t0", "", "")
    )

    first = await web.get("/v1/state", limit=3)
    assert (first["seq"], ids(first["threads"]), first["next_page"]) == (1, ["t4", "t3", "t2"], 2)
    assert first["counts"] == {"running": 0, "queued": 0, "waiting": 1, "idle": 4}
    last = await web.get("/v1/state", limit=3, page=2)
    assert (ids(last["threads"]), last["next_page"]) == (["t1", "t0"], None)
    promised = {"ref": "home:Alice/Widgets#0", "state": "waiting", "reason": "For codex."}
    promised |= {"agent": None, "session": None, "last_result": None}
    assert promised.items() < last["threads"][1].items()
    for query, found in [
        ({"state": "active"}, ["t0"]),
        ({"q": "% done"}, ["t4"]),
        ({"q": "_"}, []),
    ]:
        assert ids((await web.get("/v1/state", **query))["threads"]) == found


async def test_the_overview_pages_through_busy_threads_first(web):
    states = ["waiting", "running", "idle", "queued", "idle", "running", "idle"]
    await web.add(*(stage.thread(number, status=state) for number, state in enumerate(states)))
    pages = [(await web.ask("GET", "/", limit=3, page=page)).text for page in (1, 2, 3)]
    assert ["".join(re.findall(r"thread-t(\d)", page)) for page in pages] == ["513", "064", "2"]
    assert ['rel="next"' in page for page in pages] == [True, True, False]


async def test_bad_input_gets_its_cause(web):
    for path, cause in [
        ("/v1/state?page=0", "page must be a whole number"),
        ("/v1/state?limit=" + "9" * 30, "limit must be a whole number"),
        ("/v1/state?page=²", "page must be a whole number"),
        ("/v1/state?state=busy", "state must be one of"),
        ("/v1/stream?after=-1", "after must be a whole number"),
        ("/v1/usage?days=367", "from 1 to 366"),
        ("/v1/thread", "name is missing"),
        ("/v1/thread?name=a%00", "no NUL"),
        ("/v1/ignored?q=" + "x" * 3000, "up to 2000"),
        ("/runs?result=fine", "result must be one of"),
    ]:
        response = await web.ask("GET", path)
        assert (response.status_code, cause in response.text) == (400, True), path
    assert (await web.get("/v1/state", page=10**9, limit=10**9))["threads"] == []
    assert (await web.ask("POST", "/v1/pause", person="@all")).status_code == 400


async def test_a_thread_has_many_names(web):
    place = {"forge": "home", "repo_id": "Alice/Widgets", "kind": "pull", "number": 13}
    pull = AliasRow(**place, thread_id="t12", ref="home:Alice/Widgets#13")
    renamed = RepoRow(forge="home", id="Alice/Widgets", name="acme/gizmos", allowed_as="")
    await web.add(stage.thread(12), stage.thread(1), stage.run("t12-1"), [pull, renamed])
    for name in [
        "home:Alice/Widgets#12",
        " HOME:alice/widgets#12\r\n",
        "alice/widgets#13",
        "acme/gizmos#12",
        "T12",
        "t12-1",
        "t12-1.2",
        "https://bot.example.org/runs/t12-1",
        f"{FORGE_URL}/alice/widgets/issues/12#issuecomment-7",
        f"{FORGE_URL}/Alice/Widgets/pulls/13/files?w=1",
    ]:
        assert (await web.get("/v1/thread", name=name))["id"] == "t12", name
    for name in ["work:alice/widgets#12", "alice/widgets#2", "%#12", "alice/widgets#" + "9" * 30]:
        assert (await web.ask("GET", "/v1/thread", name=name)).status_code == 404, name


async def test_a_name_that_fits_two_threads_is_refused(web):
    await web.add(stage.thread(1), stage.thread(1, kind="pull", id="merge"))
    refused = await web.ask("POST", "/v1/thread/stop", name="alice/widgets#1")
    assert refused.status_code == 409
    assert "merge (pull home:Alice/Widgets#1)" in refused.json()["error"]
    for name in ("alice/widgets!1", f"{FORGE_URL}/alice/widgets/-/merge_requests/1"):
        thread = await web.get("/v1/thread", name=name)
        assert (thread["id"], thread["settled"]) == ("merge", True)


async def test_an_action_that_no_longer_fits_is_refused(web):
    await web.add(stage.thread(1, run="t1-2"), stage.run("t1-1"), stage.run("t1-2"))
    stale = await web.ask("POST", "/runs/t1-1/stop")
    assert (stale.status_code, "has moved on to run t1-2" in stale.text) == (409, True)
    assert "no earlier request" in (await web.ask("POST", "/v1/thread/retry", name="t1")).text
    assert (await web.get("/v1/thread", name="t1"))["settled"]


async def test_what_was_not_reported_is_unknown_not_zero(web, monkeypatch):
    noon = 20_000 * DAY + DAY // 2
    monkeypatch.setattr(time, "time", lambda: noon)
    await web.add(
        stage.thread(1),
        stage.run("t1-1", ("claude", 9, 9, 9.0), at=noon - 7 * DAY),
        stage.run("t1-2", ("codex", 1000, 200, None), ("claude", 30, 4, 0.5), at=noon - DAY),
        stage.run("t1-3", ("pi", None, None, None), result="failed"),
    )
    week = await web.get("/v1/usage")
    figures = [(d["runs"], d["input_tokens"], d["cost_usd"]) for d in week["rows"]]
    assert figures == [*[(0, 0, 0)] * 5, (1, 1030, 0.5), (1, None, None)]
    assert week["total"] == {
        "runs": 2,
        "input_tokens": 1030,
        "output_tokens": 204,
        "cost_usd": 0.5,
        "estimated_usd": None,
        "attempts_without_tokens": 1,
        "attempts_without_cost": 2,
    }
    for by, expected in [
        ("agent", {"claude": 0.5, "codex": None, "pi": None}),
        ("user", {"home:alice": 0.5}),
        ("repo", {"home:Alice/Widgets": 0.5}),
    ]:
        rows = (await web.get("/v1/usage", by=by))["rows"]
        assert {row["name"]: row["cost_usd"] for row in rows} == expected
    assert [run["cost_usd"] for run in (await web.get("/v1/runs"))["runs"]] == [None, 0.5, 9]
    page = (await web.ask("GET", "/")).text
    assert "Today</th><td>1</td><td>unknown</td><td>unknown</td>" in page
    assert "7 days</th><td>2</td><td>≥ 1.2k</td><td>≥ $0.50</td>" in page


async def test_trouble_is_shown_with_secrets_masked(web):
    leak, now = f"said {FORGE_TOKEN}", time.time()
    post = {"thread_id": "t1", "place": b"", "owed_since": now, "error": leak}
    web.gateway.hosts["local"].shortage = "The disk is nearly full."
    await web.add(
        stage.thread(1, title=leak, reason=leak, run="t1-1"),
        stage.run("t1-1", detail=leak),
        stage.moment("t1-1", "answer", leak),
        [ignored("a", leak), ignored("b", "")],
        [RepoRow(forge="home", id="7", name="a/b", allowed_as="", error=leak)],
        [InboundEventRow(forge="home", kind="", payload=b"", received_at=now, error=leak)],
        [PostRow(key="a", due_at=now, **post), PostRow(key="b", **post)],
        [PostRow(key="old", **post | {"owed_since": now - 2 * DAY})],
    )
    await web.gateway.db.write(lambda tx: setattr(tx.get(ForgeRow, "home"), "error", leak))
    assert [problem["subject"] for problem in (await web.get("/v1/state"))["problems"]] == [
        "Host local takes no runs",
        "Forge home cannot be asked",
        "home:a/b cannot be polled",
        "A webhook from home was given up",
        "A comment on home:Alice/Widgets#1 is delayed",
        "A comment on home:Alice/Widgets#1 was given up",
    ]
    assert len((await web.get("/v1/ignored", q="alice/widgets#1"))["ignored"]) == 1
    for path in ("/", "/runs", "/runs/t1-1", "/ignored", "/v1/state", "/v1/run?name=t1"):
        text = (await web.ask("GET", path)).text
        assert ("said ***" in text, FORGE_TOKEN in text) == (True, False), path


async def test_the_overview_shows_agents_hosts_forges_and_the_week(web):
    now = time.time()
    rest = CooldownRow(host="local", agent="pi", until=now + 2.5 * DAY, ending="login", strikes=1)
    await web.add(
        stage.thread(1, status="running", host="local", agent="codex"),
        stage.thread(2, status="queued", queue_host="local"),
        stage.run("t1-1", ("codex", 1000, 500, 2.0), at=now - 2 * DAY),
        [rest],
    )
    heard = {"delivered_at": now - 2.5 * 3600, "polled_at": now - 3.5 * DAY}
    await web.gateway.db.write(lambda tx: tx.get(ForgeRow, "home").sqlmodel_update(heard))
    page = (await web.ask("GET", "/")).text
    text = " ".join(re.sub(r"<[^>]*>", " ", page).split())
    for part in (
        "codex 1 running",
        "pi cooling down It needs a new login, and is tried again in 2 d",
        "Run forgebot login pi",
        "local 0 of 4 slots, 1 queued",
        "Last webhook 2 h ago Last poll 3 d ago",
        "Today 0 0 $0.00 7 days 1 1.5k $2.00",
    ):
        assert part in text
    assert "Runs per day: 0, 0, 0, 0, 1, 0, 0" in page


async def test_a_link_leads_only_to_the_web(web):
    await web.add(stage.thread(1, url="javascript:alert(1)"))
    assert "javascript" not in (await web.ask("GET", "/")).text


async def test_metrics_and_clearing_a_cooldown(web):
    async def scraped():
        families = text_string_to_metric_families((await web.ask("GET", "/metrics")).text)
        samples = (sample for family in families for sample in family.samples)
        return {(s.name.removeprefix("forgebot_"), *s.labels.values()): s.value for s in samples}

    rest = CooldownRow(host="local", agent="pi", until=time.time() + DAY, ending="quota", strikes=1)
    await web.add(stage.thread(1, status="queued"), stage.run("t1-1", ("pi", 5, 6, None)), [rest])
    values = await scraped()
    assert (values["threads", "queued"], values["host_slots", "local"]) == (1, 4)
    assert values["today_output_tokens", "pi"] == 6
    assert ("today_cost_usd", "pi") not in values
    assert values["agent_cooldown_seconds", "pi", "local"] > 0
    assert (await web.ask("DELETE", "/v1/agents/PI/cooldown")).json() == {"cleared": True}
    assert (await scraped())["agent_cooldown_seconds", "pi", "local"] == 0
    assert (await web.ask("DELETE", "/v1/agents/nobody/cooldown")).status_code == 404


async def test_ready_means_a_bridge_and_a_database_that_takes_writes(serve, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.05)
    monkeypatch.setattr(probes, "FRESH_SECONDS", 0)
    web = await serve()

    async def answers():
        return [(await web.http.get(path)).status_code for path in ("/healthz", "/readyz")]

    with closing(sqlite3.connect(web.gateway.db.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert await answers() == [200, 503]
    assert await answers() == [200, 200]
    web.gateway.hosts["local"].trouble = "Gone."
    assert await answers() == [200, 503]
    assert (await web.http.get("/readyz")).text == "not ready"
    assert (await web.http.get("/readyz/gateway")).status_code == 200


@pytest.mark.parametrize("path", ["/runs", "/v1/runs", "/runs/t1-1", "/v1/usage", "/", "/metrics"])
async def test_old_runs_add_no_work(web, path):
    """Counted in steps of SQLite's virtual machine, which do not depend on the load."""

    async def steps():
        with stage.counting_steps() as counted:
            (await web.ask("GET", path)).raise_for_status()
        return len(counted)

    def old_runs(first, last):
        return (stage.run(f"t2-{n}", ("pi", 1, 1, 1), at=n) for n in range(first, last))

    await web.add(stage.thread(1), stage.thread(2), stage.run("t1-1"), *old_runs(1, 200))
    await steps()
    with_few = await steps()
    await web.add(*old_runs(200, 1000))
    assert 0 < await steps() < 1.2 * with_few


async def test_the_manual_lists_every_route_and_metric(web):
    manual = (Path(__file__).parents[2] / "docs/reference/http.md").read_text()
    await web.add(stage.thread(1), stage.run("t1-1", ("pi", 5, 6, 1.0)))
    routes = [route.path for route in web.app.routes if route.path.startswith("/v1/")]
    metrics = re.findall(r"# TYPE forgebot_(\w+)", (await web.ask("GET", "/metrics")).text)
    assert [name for name in routes + metrics if f"{name}`" not in manual] == []
