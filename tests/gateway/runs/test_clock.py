"""A step of the wall clock in the middle of a decision."""

import time
from contextlib import AsyncExitStack

import pytest

from forgebot.gateway import Gateway
from forgebot.runs import dispatch, reconcile
from forgebot.store.tables import ThreadRow
from tests.web import stage


async def test_a_decisions_time_and_epoch_are_from_the_same_side_of_it(tmp_path, monkeypatch):
    true_time, decide, seen = time.time, reconcile.decide, []

    def step_the_clock(*_):
        monkeypatch.setattr(time, "time", lambda: true_time() + 21_600)
        return [], 0

    def watched(state, inputs, facts):
        seen.append(facts.now - facts.epoch.began)
        return decide(state, inputs, facts)

    monkeypatch.setattr(dispatch, "empty_inbox", step_the_clock)
    monkeypatch.setattr(reconcile, "decide", watched)
    async with AsyncExitStack() as stack:
        stack.push_async_callback((gateway := Gateway(stage.settings(tmp_path))).close)
        rows = stage.thread(1)
        await gateway.db.write(lambda tx: tx.add_all(rows))
        [thread] = (row for row in rows if isinstance(row, ThreadRow))
        await reconcile.reconcile(gateway, thread.id)
    assert seen == [pytest.approx(time.monotonic(), abs=3600)]
