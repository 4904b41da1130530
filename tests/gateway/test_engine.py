import asyncio
import time

import pytest

from forgebot.engine import Engine
from forgebot.engine.jobs import JobKind
from forgebot.engine.shared import SharedEngine
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_databases


@pytest.fixture
async def engine(database_url, open_database):
    yield (engine := SharedEngine(open_database().server) if database_url else Engine())
    await engine.close()


async def test_wakes_during_a_call_become_one_more_call_and_other_keys_go_on(engine):
    calls, gate = [], asyncio.Event()

    async def handler(name):
        calls.append(name)
        await gate.wait()

    engine.start([JobKind("job", handler)])
    engine.wake("job:a")
    await eventually(lambda: calls)
    for key in ("job:a", "job:a", "job:b"):
        engine.wake(key)
    await eventually(lambda: calls == ["a", "b"])
    gate.set()
    await eventually(lambda: calls == ["a", "b", "a"])


async def test_the_earliest_time_wins_and_a_failure_is_tried_again(engine):
    calls = []

    async def handler(name):
        calls.append(name)
        if len(calls) == 1:
            raise RuntimeError("once")

    engine.start([JobKind("job", handler)])
    for delay in (3600, 0.01, 7200):
        engine.wake("job:a", time.time() + delay)
    await eventually(lambda: len(calls) == 2)


async def test_waking_all_reaches_a_call_that_is_about_to_name_a_stale_time(engine):
    calls, gate = [], asyncio.Event()

    async def handler(name):
        calls.append(name)
        await gate.wait()
        return time.time() + 6 * 3600

    engine.start([JobKind("job", handler, local=True)])
    engine.wake("job:a")
    await eventually(lambda: calls)
    engine.wake_all()
    gate.set()
    await eventually(lambda: len(calls) == 2)
