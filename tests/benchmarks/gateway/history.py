"""The same work on two gateways, one of which has stored ten times as many runs."""

import asyncio
import random
import sqlite3
import time
from contextlib import closing
from functools import partial

from sqlalchemy import insert

from forgebot.features.outcomes import sums
from forgebot.features.outcomes.tables import PullRow
from forgebot.store.database import Database
from forgebot.store.tables import IgnoredRow, MessageRow, PostRow, SessionRow
from tests.benchmarks.gateway.figures import Row, interleaved
from tests.benchmarks.gateway.rig import ms_since
from tests.web import stage

MANY, FEW = 100_000, 10_000
RUNS_PER_THREAD = 4
SPAN_SECONDS = 30 * 86_400
TARGET = 1.3
PATHS = {
    "/": TARGET,
    "/v1/state": TARGET,
    "/outcomes": TARGET,
    "/v1/outcomes?by=user": TARGET,
    "/runs": TARGET,
    "/runs/t7-1": TARGET,
    "/v1/thread?name=alice/widgets%237": TARGET,
    "/runs?result=failed": None,
    "/metrics": None,
    "/?q=nothing": None,
    "/v1/usage?days=30&by=repo": None,
}


def measure(new_rig):
    rigs = [new_rig(), new_rig()]
    for rig, runs in zip(rigs, (MANY, FEW), strict=True):
        with closing(Database(rig.private / "data")) as db:
            _fill(db.path, runs)
            asyncio.run(db.write(partial(_add_outcomes, runs // RUNS_PER_THREAD)))
        rig.script('echo ready >"$SHARED/started"')
        rig.started = rig.pipe("started")
        rig.start()

    def compare(work, act, rounds, target=TARGET):
        times = interleaved(rounds, *(partial(act, rig) for rig in rigs))
        return Row(f"{work} | a tenth of the runs", "ms", *times, at_most=target)

    for path, target in PATHS.items():
        yield compare(path[:30], partial(_get, path), 31 if target else 5, target)
    yield compare("Webhook to 202", _store, 21)
    yield compare("Webhook to the agent's start", _dispatch, 7)


def _get(path, rig):
    began = time.time()
    rig.api("GET", path).raise_for_status()
    return ms_since(began)


def _store(rig):
    took = ms_since(rig.deliver(rig.mention(rig.issue(), "/help")))
    rig.rest()
    return took


def _dispatch(rig):
    began = rig.deliver(rig.mention(rig.issue()))
    took = ms_since(began, rig.started.wait("ready"))
    rig.rest()
    return took


def _add_outcomes(threads, tx):
    """A pull request for each thread, from a team of 10 with 3 agents in 5 repositories."""
    pick, began = random.Random(0).choice, time.time() - SPAN_SECONDS
    pulls = []
    for number in range(threads):
        agent, state = pick(("claude", "codex", "pi")), pick(("merged", "merged", "closed", "open"))
        at = began + number * SPAN_SECONDS / threads
        where = {"forge": "home", "repo_id": f"r{pick(range(5))}", "thread_id": f"t{number}"}
        who = {"agent": agent, "model": f"{agent}'s default", "person": f"home:p{pick(range(10))}"}
        times = {"opened_at": at, "ended_at": None if state == "open" else at + 600}
        work = {"rounds": RUNS_PER_THREAD, "cost_usd": 0.8}
        pulls.append(PullRow(**where, **who, **times, **work, number=number, state=state))
    tx.connection().execute(insert(PullRow), [pull.model_dump() for pull in pulls])
    sums.replace(tx, {}, sums.of(pulls))


def _fill(path, runs):
    """Every table that a finished run leaves rows in. In SQL, which is ten times as fast."""
    number = f"(n / {RUNS_PER_THREAD})"
    thread = f"'t' || {number}"
    run = f"{thread} || '-' || (n % {RUNS_PER_THREAD} + 1)"
    at = f"{time.time() - SPAN_SECONDS} + n * {SPAN_SECONDS / runs}"
    varying = {
        **dict.fromkeys(("at", "opened_at", "started_at", "ended_at", "updated_at"), at),
        "owed_since": at,
        "thread_id": thread,
        "run_id": run,
        "run": run,
        "ref": f"'home:Alice/Widgets#' || {number}",
        "key": "hex(randomblob(12))",
    }
    thread_row, alias = stage.thread(0)
    run_row, attempt = stage.run("t0-1", ("claude", 9000, 700, 0.2))
    message = MessageRow(author="alice", text="Fix it.", url="", addressed=True, state="done")
    session = SessionRow(host="local", slot=None, tokens_valid=False, launched=True)
    [moment] = stage.moment("t0-1", "state", "running")
    post = PostRow(place=b"{}", text="Done.")
    remark = IgnoredRow(is_mention=False, url="", author="bob", reason="")
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA cache_size = -200000")
        for row, step, own in (
            (thread_row, RUNS_PER_THREAD, {"id": thread, "number": number}),
            (alias, RUNS_PER_THREAD, {"number": number}),
            (run_row, 1, {"id": run, "result": "iif(n % 10, 'done', 'failed')"}),
            *((row, 1, {"id": run}) for row in (message, session)),
            *((row, 1, {}) for row in (attempt, remark, *[post, moment] * 3)),
        ):
            columns = row.__table__.columns.keys()
            names = ", ".join(f'"{name}"' for name in columns)
            values = ", ".join((varying | own).get(name, f":{name}") for name in columns)
            db.execute(
                f"WITH each(n) AS (SELECT 0 UNION ALL SELECT n + {step} FROM each "
                f"WHERE n + {step} < {runs}) "
                f"INSERT INTO {row.__tablename__} ({names}) SELECT {values} FROM each",
                {name: getattr(row, name, None) for name in columns},
            )
