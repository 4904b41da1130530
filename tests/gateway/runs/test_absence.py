"""When a host that does not answer is given up."""

import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from forgebot.config.hosts import HostSettings
from forgebot.runs.hosts import liveness
from forgebot.store.database import Database, StoreUnavailable
from forgebot.store.host_tables import host_row


@pytest.mark.parametrize("is_refused", [True, False], ids=["refused", "stalled"])
async def test_time_without_the_database_does_not_count(tmp_path, monkeypatch, is_refused):
    clock = SimpleNamespace(now=0, time=time.time, monotonic=lambda: clock.now)
    monkeypatch.setattr(liveness, "time", clock)
    host = SimpleNamespace(settings=HostSettings(lost_after_minutes=5), is_linked=False)

    async def refuse(_):
        raise StoreUnavailable("no connection")

    async def after(*pauses):
        for pause in pauses:
            clock.now += pause
            await call.check()
        return await db.read(lambda db: host_row(db, "box").absence)

    with closing(Database(tmp_path)) as db:
        call = liveness.HostLiveness(
            SimpleNamespace(
                db=db, plugins=[], hosts={"box": host, "other": host}, has_lone_bridge=False
            ),
            "box",
        )
        assert await after(0) == ""
        if is_refused:
            with monkeypatch.context() as outage:
                outage.setattr(db, "write", refuse)
                await after(10, 10)
        assert await after(3600) == ""
        assert await after(*[10] * (29 if is_refused else 27)) == "silent"
        assert await after(10) == "lost"
