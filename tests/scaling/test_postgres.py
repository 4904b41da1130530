"""What PostgreSQL does differently, and what it refuses."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from sqlmodel import delete

from forgebot.config.rules import Rule
from forgebot.engine.jobs import JobKind
from forgebot.engine.shared import SharedEngine
from forgebot.errors import ForgebotError, StoreUnavailable
from forgebot.features.rules import timetable
from forgebot.features.rules.tables import JobRow
from forgebot.reports import usage
from forgebot.store.database import Database, postgres_at
from forgebot.store.presence import present
from forgebot.store.tables import FlagRow
from tests.support.postgres import PASSWORD
from tests.support.thread_world import NOON
from tests.support.waiting import PATIENCE, eventually
from tests.web import stage


@pytest.fixture
def database_url(postgres):
    return postgres.create()


def test_gateways_that_start_at_once_migrate_once(postgres, database_url, tmp_path):
    def start(number):
        Database(tmp_path / str(number), server=postgres_at(database_url)).close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(start, range(4)))
    assert postgres.sql("SELECT count(*) FROM alembic_version", database_url) == [(1,)]
    assert postgres_at(database_url).inspect().is_current


def test_a_database_from_a_newer_release_is_refused(postgres, database_url, open_database):
    open_database()
    postgres.sql("UPDATE alembic_version SET version_num = '9999'", database_url)
    with pytest.raises(ForgebotError, match="format 9999, from a newer release"):
        open_database()


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ("OWNER bot", (PASSWORD, "wrong-" + PASSWORD), "password authentication failed"),
        ("OWNER bot", ("/db", "/missing"), "does not exist"),
        ("OWNER bot", ("postgresql:", "mysql:"), "expected a database URL"),
        ("OWNER bot", (PASSWORD, PASSWORD + "%zz"), "expected a database URL"),
        ("OWNER bot", (PASSWORD, "p@" + PASSWORD), "expected a database URL"),
        ("OWNER bot", (PASSWORD, "1/" + PASSWORD), "expected a database URL"),
        ("OWNER admin", ("", ""), "permission denied for schema public"),
        ("OWNER bot ENCODING LATIN1 LOCALE 'C' TEMPLATE template0", ("", ""), "ENCODING 'UTF8'"),
    ],
)
def test_a_wrong_database_names_the_cause_and_not_the_password(
    postgres, tmp_path, options, change, cause
):
    with pytest.raises(ForgebotError, match=cause) as caught:
        Database(tmp_path, server=postgres_at(postgres.create(options).replace(*change)))
    assert PASSWORD not in str(caught.value)


async def test_text_with_a_nul_is_kept_and_found_and_a_reader_cannot_write(open_database):
    db = open_database()
    await db.write(lambda tx: tx.add(FlagRow(name="a\0", value="b\0c")))
    assert await db.read(lambda s: s.get_one(FlagRow, "a\0").value) == "b\ufffdc"
    with pytest.raises(StoreUnavailable, match="read-only"):
        await db.read(lambda s: s.exec(delete(FlagRow)))


async def test_a_commit_rouses_another_gateway_also_after_its_link_broke(postgres, open_database):
    here, there = open_database(), open_database()
    async with present(there.server, there, None):
        for _ in range(2):
            with there.listen("news") as heard:
                await here.write(lambda tx: tx.announce("news"))
                await asyncio.wait_for(heard.wait(), PATIENCE)
            with there.listen("missed") as heard:
                hang_up(postgres, here)
                await asyncio.wait_for(heard.wait(), PATIENCE)


async def test_gateways_on_two_machines_cannot_both_mean_the_bridge_here(open_database):
    db = open_database()
    async with present(db.server, db, "one"), present(db.server, db, "one"):
        with pytest.raises(ForgebotError, match="Give every host a url"):
            await present(db.server, db, "another").__aenter__()


def hang_up(postgres, db):
    ours = f"datname = '{db.server.parameters['dbname']}'"
    postgres.sql(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {ours}")


@pytest.fixture
async def engines(open_database):
    yield (made := [SharedEngine(open_database().server) for _ in range(3)])
    for engine in made:
        await engine.close()


async def test_a_key_has_one_call_at_a_time_among_gateways_and_no_wake_is_lost(engines):
    owed, busy, overlaps, workers = dict.fromkeys("abc", 0), set(), [], set()

    def handler(engine):
        async def call(name):
            overlaps.extend({name} & busy)
            busy.add(name)
            workers.add(engine)
            owed[name] = 0
            await asyncio.sleep(0.005)
            busy.discard(name)

        return call

    for engine in engines:
        engine.start([JobKind("job", handler(engine))])
    for number in range(150):
        owed[name := "abc"[number // 2 % 3]] += 1
        engines[number % 3].wake(f"job:{name}")
        await asyncio.sleep(0.002)
    await eventually(lambda: not any(owed.values()))
    assert overlaps == []
    assert len(workers) > 1


async def test_a_job_whose_gateway_lost_the_database_is_stopped_and_done_again(
    postgres, open_database, engines
):
    calls, engine = [], engines[0]

    async def call(name):
        calls.append("began")
        try:
            await asyncio.Event().wait()
        finally:
            calls.append("stopped")

    engine.start([JobKind("job", call)])
    engine.wake("job:a")
    await eventually(lambda: calls)
    hang_up(postgres, open_database())
    await eventually(lambda: calls == ["began", "stopped", "began"])


async def test_a_cron_time_fires_once_though_every_gateway_keeps_time(open_database, tmp_path):
    rule = {"name": "brief", "when": {"cron": "0 * * * *"}, "repo": "a/b", "prompt": "Go."}
    settings = stage.settings(tmp_path).model_copy(update={"rules": [Rule.model_validate(rule)]})
    gateways = [open_database(), open_database()]
    for hour in range(4):
        tick = partial(timetable.tick, settings, now=NOON + hour * 3600 + 1)
        await asyncio.gather(*(db.write(tick) for db in gateways))
        assert (await gateways[0].write(lambda tx: tx.exec(delete(JobRow)))).rowcount == (hour > 0)


async def test_sums_of_tokens_are_plain_numbers(open_database):
    db = open_database()
    await db.write(lambda tx: tx.add_all(stage.run("t1-1", ("pi", 2**33, 5, 1.5), at=NOON)))
    for by in usage.GROUPINGS:
        report = await db.read(partial(usage.summary, now=NOON, days=1, by=by))
        assert json.loads(json.dumps(report))["rows"][0]["input_tokens"] == 2**33
