"""Schedules a running gateway's retention and its checks of free disk space."""

import time

import structlog

from forgebot.app.upkeep import retention
from forgebot.app.upkeep.space import DiskWatcher
from forgebot.engine.jobs import JobKind
from forgebot.gateway import Gateway

log = structlog.get_logger()

RETENTION_SECONDS = 6 * 3600
RETRY_SECONDS = 600


async def prepare(gateway: Gateway) -> list[JobKind]:
    """Check each host's disk once, and return upkeep's kinds of job.

    Call it before any thread is woken, so that no run starts on a disk that is known to be full.
    """
    if gateway.dry_run:
        return []
    watched = list(gateway.hosts) if gateway.settings.upkeep.min_free_gb else []
    watchers = {name: DiskWatcher(gateway, name) for name in watched}
    for watcher in watchers.values():
        await watcher.enforce()
    # Not in the first round, so that a start costs no session and no call to the forge.
    thorough_from = time.monotonic() + RETENTION_SECONDS / 2

    async def retain(_: str) -> float:
        return await _retain(gateway, thorough=time.monotonic() > thorough_from)

    return [
        JobKind("space", lambda n: watchers[n].watch(time.time()), local=True, at_start=watched),
        JobKind("retention", retain, local=True, at_start=[""]),
    ]


async def _retain(gateway: Gateway, *, thorough: bool) -> float:
    done = await retention.collect(gateway, time.time(), apply=True, thorough=thorough)
    if any(done.history.values()):
        log.info("history forgotten", **done.history)
    for verdict in done.workspaces:
        if verdict.kept_because:
            log.info("workspace kept", thread=verdict.thread, reason=verdict.kept_because)
        else:
            log.info("workspace removed", thread=verdict.thread, bytes=verdict.size)
    for mirror in done.mirrors:
        log.info("mirror removed", repo=mirror.repo, bytes=mirror.size)
    for host, error in done.failures.items():
        log.warning("retention failed", host=host, error=error)
    return time.time() + (RETRY_SECONDS if done.failures else RETENTION_SECONDS)
