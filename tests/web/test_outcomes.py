"""Outcomes and usage as they are reported: in the API, on the page and in the metrics."""

import time

import pytest
from msgspec.structs import replace

from forgebot.app.upkeep.history import forget
from forgebot.features.outcomes import records, sums
from forgebot.features.outcomes.reports import Period
from forgebot.features.outcomes.tables import DayRow, PullRow
from forgebot.reports.sight import Sight
from forgebot.store.lookups import rows_with
from forgebot.store.tables import AttemptRow, RepoRow
from tests.web import history, stage

HOUR, DAY = 3600, 86_400
NOON = 20_000 * DAY + DAY // 2


@pytest.fixture
async def filled(web, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOON)
    gateway = web.gateway
    gateway.profiles["claude"] = replace(gateway.profiles["claude"], model="sonnet")

    def fill(tx):
        def add(*given, **more):
            history.pull(gateway, tx, *given, **more)

        tx.add(RepoRow(forge="home", id="9", name="bob/<b>tools", allowed_as="bob/tools"))
        add(1, NOON - 2 * HOUR, ("claude", 1.0), ("codex", 0.5), state="merged", after=HOUR / 2)
        add(2, NOON - 9 * DAY, ("claude", 2.5), state="merged", after=8 * DAY)
        add(3, NOON - DAY, ("claude", 0.25), state="closed", after=60)
        add(4, NOON - DAY, ("pi", None), state="merged", after=2 * HOUR, repo="9", by="bob")
        add(5, NOON - 60, ("pi", None), repo="9", by="bob")
        add(6, NOON - 40 * DAY, ("codex", 9.0), state="merged", after=60)

    await gateway.db.write(fill)
    return web


def counts(report):
    return {row["key"]: (row["opened"], row["merged"], row["closed"]) for row in report["rows"]}


@pytest.mark.both_databases
async def test_every_dimension_adds_up_to_one_total_and_outlasts_retention(filled):
    await filled.gateway.db.write(lambda tx: forget(tx, NOON + DAY))
    reports = {by: await filled.get("/v1/outcomes", by=by) for by in sums.DIMENSIONS}
    assert {by: counts(report) for by, report in reports.items()} == {
        "agent": {"claude": (3, 2, 1), "pi": (2, 1, 0)},
        "model": {"sonnet": (3, 2, 1), "pi's default": (2, 1, 0)},
        "user": {"home:alice": (3, 2, 1), "home:bob": (2, 1, 0)},
        "repo": {"home:Alice/Widgets": (3, 2, 1), "home:bob/<b>tools": (2, 1, 0)},
    }
    total = {
        "key": "total",
        "opened": 5,
        "merged": 3,
        "closed": 1,
        "seconds_to_merge": (HOUR / 2 + 8 * DAY + 2 * HOUR) / 3,
        "rounds_per_merge": 4 / 3,
        "cost_per_merge_usd": 4 / 3,
        "merged_spending": {"cost_usd": 4.0, "incomplete": 1, "estimated": 0},
        "closed_spending": {"cost_usd": 0.25, "incomplete": 0, "estimated": 0},
        "merge_times": {"within_hour": 1, "within_day": 1, "within_week": 0, "later": 1},
    }
    assert [report["total"] for report in reports.values()] == [total] * 4
    assert [row["cost_per_merge_usd"] for row in reports["agent"]["rows"]] == [2.0, None]
    # A merge counts on its own day, however long ago the pull request was opened.
    assert counts(await filled.get("/v1/outcomes", days=2))["claude"] == (2, 2, 1)
    assert counts(await filled.get("/v1/outcomes", days=41))["codex"] == (1, 1, 0)
    for query in ({"by": "day"}, {"days": 0}, {"days": 367}):
        assert (await filled.ask("GET", "/v1/outcomes", **query)).status_code == 400


async def test_the_page_and_the_metrics_say_the_same(filled):
    def estimate(tx):
        with records.changing(filled.gateway, tx, "t2"):
            tx.get_one(AttemptRow, ("t2-1", 1)).estimated_usd = 2.5

    await filled.gateway.db.write(estimate)
    page = (await filled.ask("GET", "/outcomes", days=7)).text
    assert "Merged in each day, oldest first: 0, 0, 0, 0, 0, 2, 1" in page
    assert "merge rate 75%" in page
    assert ("≥ $1.33 (estimate)" in page, "bob/&lt;b&gt;tools" in page) == (True, True)
    weeks = (await filled.ask("GET", "/outcomes", days=50)).text
    assert "Opened in each week, oldest first: 0, 0, 1, 0, 0, 0, 1, 4" in weeks
    metrics = (await filled.ask("GET", "/metrics")).text
    assert 'forgebot_pulls_merged{by="model",key="sonnet"} 2.0' in metrics
    assert 'forgebot_merge_cost_usd{by="user",key="home:alice"} 2.0' in metrics
    assert 'forgebot_merge_cost_usd{by="user",key="home:bob"}' not in metrics


@pytest.mark.parametrize(
    ("sight", "expected"),
    [
        (Sight(), {}),
        (Sight("other", frozenset({"9"})), {}),
        (Sight("home", frozenset({"9"})), {"pi": (2, 1, 0)}),
        (
            Sight("home", frozenset({"9"}), frozenset({"t3", "t4", "t6"})),
            {"pi": (2, 1, 0), "claude": (1, 0, 1)},
        ),
    ],
)
async def test_a_person_counts_only_what_they_may_see(filled, sight, expected):
    await filled.add([PullRow(forge="home", repo_id="Alice/Widgets", number=7, thread_id="t7")])

    def look(db):
        period = Period(db, sight, NOON, 30)
        return period.summary("agent"), period.timeline(1)[1]

    report, total = await filled.gateway.db.read(look)
    assert (counts(report), report["total"], report["unread"]) == (expected, total, 0)
    assert (await filled.get("/v1/outcomes"))["unread"] == 1


async def test_a_change_of_state_leaves_the_sums_as_a_fresh_count_would(filled):
    def change(tx, state, ended_at):
        with records.changing(filled.gateway, tx, "t3"):
            row = tx.get_one(PullRow, ("home", "Alice/Widgets", 3))
            row.state, row.ended_at = state, ended_at
        stored = {
            (r.forge, r.repo_id, r.dimension, r.day, r.key): {
                name: getattr(r, name) for name in sums.COUNTERS if getattr(r, name)
            }
            for r in rows_with(tx, DayRow)
        }
        assert stored == {k: dict(+v) for k, v in sums.of(rows_with(tx, PullRow)).items()}

    for step in (("open", None), ("closed", NOON - 4 * DAY), ("open", None), ("merged", NOON)):
        await filled.gateway.db.write(lambda tx, step=step: change(tx, *step))
    assert counts(await filled.get("/v1/outcomes"))["claude"] == (3, 3, 0)


async def test_rows_beyond_a_page_are_summed_into_one(filled):
    def look(db):
        period = Period(db, Sight(is_everything=True), NOON, 60)
        return [(row["key"], row["opened"]) for row in period.rows("agent", 1)]

    assert await filled.gateway.db.read(look) == [("claude", 3), ("2 others", 3)]


async def test_more_pull_requests_in_the_period_add_no_work(web):
    """Counted in steps of SQLite's virtual machine, which do not depend on the load."""
    now = time.time() - 600

    async def steps_after(numbers):
        def fill(tx):
            for number in numbers:
                history.pull(web.gateway, tx, number, now, ("pi", 1), state="merged")

        await web.gateway.db.write(fill)
        (await web.ask("GET", "/outcomes")).raise_for_status()
        with stage.counting_steps() as counted:
            (await web.ask("GET", "/outcomes")).raise_for_status()
        return len(counted)

    with_few = await steps_after(range(1, 3))
    assert 0 < await steps_after(range(3, 40)) < 1.1 * with_few


@pytest.mark.both_databases
async def test_the_rows_of_usage_add_up_to_their_total(web, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOON)
    began_last_week, attempt = stage.run("t1-1", ("pi", 1, 2, 4.0), at=NOON - 6 * DAY)
    began_last_week.opened_at = NOON - 8 * DAY
    await web.add(
        stage.thread(1),
        [began_last_week, attempt],
        stage.run("t1-2", ("codex", 1000, 200, None), ("claude", 30, 4, 0.5)),
        stage.run("t1-3", requester="bob"),
    )
    for by in ("day", "agent", "user", "repo"):
        spent = await web.get("/v1/usage", by=by)
        for figure, total in spent["total"].items():
            assert sum(row[figure] or 0 for row in spent["rows"]) == (total or 0), (by, figure)
    runs = {row["name"]: row["runs"] for row in (await web.get("/v1/usage", by="agent"))["rows"]}
    assert runs == {"pi": 0, "claude": 1, "codex": 0, "(no agent)": 1}


async def test_runs_are_filtered_by_requester(web):
    bobs, elsewhere = stage.run("t1-2", requester="Bob"), stage.run("t1-3", requester="bob")
    elsewhere[0].forge = "hub"
    await web.add(stage.thread(1), stage.run("t1-1"), bobs, elsewhere)
    for name, expected in [
        ("BOB", {"t1-2", "t1-3"}),
        ("@bob", {"t1-2", "t1-3"}),
        ("home:bob", {"t1-2"}),
        ("bo", set()),
    ]:
        assert {r["id"] for r in (await web.get("/v1/runs", requester=name))["runs"]} == expected
    page = (await web.ask("GET", "/runs", requester="home:bob")).text
    assert ("run-t1-2" in page, "run-t1-1" in page) == (True, False)
