"""Gives each kind of key its handler, and wakes whatever the database says is due."""

import time
from functools import partial

from sqlmodel import Session, col, select

from forgebot.gateway import Gateway
from forgebot.intake import checks, deliveries
from forgebot.intake.polling import Poller
from forgebot.runs import hosts
from forgebot.runs.posting import Poster
from forgebot.runs.reconcile import reconcile
from forgebot.store.tables import PostRow, ThreadRow

SWEEP_SECONDS = 30


def start(gateway: Gateway) -> None:
    engine = gateway.engine
    pollers = {name: Poller(gateway, name) for name in gateway.forges}

    async def poll(key: str) -> None:
        forge, _, repo_id = key.partition("/")
        await pollers[forge].poll(repo_id)

    engine.handle("sweep", lambda _: _sweep(gateway))
    engine.handle("forge", lambda name: pollers[name].cycle())
    engine.handle("repo", poll)
    engine.handle("deliveries", partial(deliveries.interpret, gateway))
    engine.handle("thread", partial(reconcile, gateway))
    engine.handle("posts", Poster(gateway).flush)
    engine.handle("checks", partial(checks.watch, gateway))
    engine.handle("bridge", partial(hosts.watch, gateway))
    engine.handle("host", partial(hosts.compare, gateway))
    for name in gateway.forges:
        engine.wake(f"forge:{name}")
    for name in gateway.hosts:
        engine.wake(f"bridge:{name}")
    engine.wake("sweep:")


async def _sweep(gateway: Gateway) -> float:
    """At a start, and after a lost wake-up or a jump of the clock."""
    horizon = time.time() + SWEEP_SECONDS

    def due(db: Session) -> list[tuple[str, float]]:
        found = []
        for kind, key, due_at in (
            ("thread", ThreadRow.id, ThreadRow.due_at),
            ("checks", ThreadRow.id, ThreadRow.checks_due_at),
            ("posts", PostRow.thread_id, PostRow.due_at),
        ):
            rows = db.exec(select(key, due_at).where(col(due_at) <= horizon))
            found += [(f"{kind}:{name}", at or 0) for name, at in rows]
        return found

    for key, at in await gateway.db.read(due):
        gateway.engine.wake(key, at)
    for name in gateway.forges:
        gateway.engine.wake(f"deliveries:{name}")
    return horizon
