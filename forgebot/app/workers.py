"""Lists the gateway's kinds of background job, and starts them with the sweep that backs them."""

import time
from collections.abc import Sequence
from functools import partial

import structlog

from forgebot import clock
from forgebot.engine.jobs import JobKind, table_job
from forgebot.gateway import Gateway
from forgebot.intake import checks, inbound
from forgebot.intake.polling import Poller
from forgebot.runs import stall_notices
from forgebot.runs.hosts import sessions
from forgebot.runs.hosts.liveness import HostLiveness
from forgebot.runs.posting import Poster
from forgebot.runs.reconcile import reconcile
from forgebot.store.tables import InboundEventRow, PostRow, ThreadRow

log = structlog.get_logger()

SWEEP_SECONDS = 10


def start(gateway: Gateway, upkeep: Sequence[JobKind]) -> None:
    """Start the engine with the jobs of the core, the plugins and `upkeep`."""
    sweep = JobKind("sweep", Sweeper(gateway).sweep, local=True, at_start=[""])
    gateway.engine.start([*upkeep, *job_kinds(gateway), sweep])


def job_kinds(gateway: Gateway) -> list[JobKind]:
    """List the kinds of job of the core and of every plugin."""
    forges, hosts = list(gateway.forges), list(gateway.hosts)
    pollers = {name: Poller(gateway, name) for name in forges}
    liveness = {name: HostLiveness(gateway, name) for name in hosts}
    read_events, watch_checks = partial(inbound.interpret, gateway), partial(checks.watch, gateway)

    async def poll(key: str) -> None:
        forge, _, repo_id = key.partition("/")
        await pollers[forge].poll(repo_id)

    # Gateways of different releases share these strings, so "deliveries" still means webhooks.
    return [
        JobKind("forge", lambda name: pollers[name].cycle(), local=True, at_start=forges),
        JobKind("repo", poll, local=True),
        table_job("deliveries", read_events, InboundEventRow.forge, InboundEventRow.due_at),
        table_job("thread", partial(reconcile, gateway), ThreadRow.id, ThreadRow.due_at),
        table_job("posts", Poster(gateway).flush, PostRow.thread_id, PostRow.due_at),
        table_job("checks", watch_checks, ThreadRow.id, ThreadRow.checks_due_at),
        JobKind("bridge", partial(sessions.watch, gateway), local=True, at_start=hosts),
        JobKind("host", partial(sessions.compare, gateway), local=True),
        JobKind("roll_call", lambda name: liveness[name].check(), local=True, at_start=hosts),
        JobKind("stalls", stall_notices.Publisher(gateway).publish, local=True, at_start=[""]),
        *(kind for plugin in gateway.plugins for kind in plugin.jobs()),
    ]


class Sweeper:
    """Finds the work that a restart, a lost wake or a change of the system clock has left."""

    def __init__(self, gateway: Gateway) -> None:
        self._db, self._engine = gateway.db, gateway.engine
        self._epoch: clock.Epoch | None = None

    async def sweep(self, _: str) -> float:
        """Wake every job that the database says is due before the next sweep."""
        epoch, kinds = clock.epoch(), self._engine.kinds.values()
        if self._epoch is None or epoch.jump_since(self._epoch):
            # Stored times cannot be trusted, or a new config may have mended what was waited for.
            await self._db.write(lambda tx: [kind.reset(tx) for kind in kinds])
            if self._epoch:
                log.warning("the clock jumped", seconds=round(epoch.jump_since(self._epoch)))
                self._engine.wake_all()
        self._epoch, until = epoch, time.time() + SWEEP_SECONDS
        found = await self._db.read(lambda db: {k.kind: list(k.due(db, until)) for k in kinds})
        for kind, jobs in found.items():
            for name, at in jobs:
                self._engine.wake(f"{kind}:{name}", at)
        return time.time() + SWEEP_SECONDS
