"""Gives each kind of key its handler, and wakes whatever the database says is due."""

import time
from functools import partial

import structlog
from sqlmodel import Session, col, select, update

from forgebot import clock
from forgebot.features.delivery.tables import VerifiedDeliveryRow
from forgebot.gateway import Gateway
from forgebot.intake import checks, inbound
from forgebot.intake.polling import Poller
from forgebot.runs.hosts import sessions
from forgebot.runs.hosts.liveness import HostLiveness
from forgebot.runs.posting import Poster
from forgebot.runs.reconcile import reconcile
from forgebot.services.notify.tables import NotificationRow
from forgebot.store.database import Transaction
from forgebot.store.tables import InboundEventRow, PostRow, ThreadRow

log = structlog.get_logger()

SWEEP_SECONDS = 10


def start(gateway: Gateway) -> None:
    engine = gateway.engine
    pollers = {name: Poller(gateway, name) for name in gateway.forges}

    async def poll(key: str) -> None:
        forge, _, repo_id = key.partition("/")
        await pollers[forge].poll(repo_id)

    engine.handle("sweep", _Sweeper(gateway).sweep, local=True)
    engine.handle("forge", lambda name: pollers[name].cycle(), local=True)
    engine.handle("repo", poll, local=True)
    engine.handle("deliveries", partial(inbound.interpret, gateway))
    engine.handle("thread", partial(reconcile, gateway))
    engine.handle("posts", Poster(gateway).flush)
    engine.handle("checks", partial(checks.watch, gateway))
    engine.handle("bridge", partial(sessions.watch, gateway), local=True)
    engine.handle("host", partial(sessions.compare, gateway), local=True)
    for name in gateway.forges:
        engine.wake(f"forge:{name}")
    calls = {name: HostLiveness(gateway, name) for name in gateway.hosts}
    engine.handle("roll_call", lambda name: calls[name].check(), local=True)
    for name in gateway.hosts:
        engine.wake(f"bridge:{name}")
        engine.wake(f"roll_call:{name}")
    for plugin in gateway.plugins:
        plugin.start()
    engine.wake("sweep:")


class _Sweeper:
    """Finds the work that a restart, a lost wake-up or a step of the clock has left lying."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._epoch: clock.Epoch | None = None

    async def sweep(self, _: str) -> float:
        gateway, epoch = self._gateway, clock.epoch()
        if self._epoch is None or epoch.jump_since(self._epoch):
            await gateway.db.write(_make_all_due)
            if self._epoch:
                log.warning("the clock jumped", seconds=round(epoch.jump_since(self._epoch)))
                gateway.engine.wake_all()
        self._epoch = epoch
        for key in await gateway.db.read(partial(_due, gateway)):
            gateway.engine.wake(*key)
        return time.time() + SWEEP_SECONDS


def _make_all_due(tx: Transaction) -> None:
    """Stored times cannot be trusted, or the config may have mended what was waited for."""
    for table in (ThreadRow, PostRow, InboundEventRow, NotificationRow, VerifiedDeliveryRow):
        tx.exec(update(table).where(col(table.due_at) > 0).values(due_at=0))


def _due(gateway: Gateway, db: Session) -> list[tuple[str, float]]:
    until = time.time() + SWEEP_SECONDS
    found = [key for plugin in gateway.plugins for key in plugin.due(db, until)]
    for kind, key, due_at in (
        ("thread", ThreadRow.id, ThreadRow.due_at),
        ("checks", ThreadRow.id, ThreadRow.checks_due_at),
        ("posts", PostRow.thread_id, PostRow.due_at),
        ("deliveries", InboundEventRow.forge, InboundEventRow.due_at),
    ):
        soon = select(key, due_at).where(col(due_at) <= until).distinct()
        found += [(f"{kind}:{name}", at or 0) for name, at in db.exec(soon)]
    return found
