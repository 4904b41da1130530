"""Runs one round of retention, for the gateway's own schedule and for `forgebot gc`."""

import asyncio
from dataclasses import dataclass

from forgebot.app.upkeep import history, workspaces
from forgebot.gateway import Gateway
from forgebot.mirrors import folders
from forgebot.runs.hosts import chores
from forgebot.spans import DAY


@dataclass(frozen=True)
class Round:
    """What a round of retention removed, or would remove."""

    applied: bool
    history: dict[str, int]
    workspaces: list[workspaces.Verdict]
    failures: dict[str, str]
    """Why workspaces could not be looked at, by host."""
    mirrors: list[folders.Unused]


async def collect(gateway: Gateway, now: float, *, apply: bool, thorough: bool = False) -> Round:
    """Find old history, finished workspaces and unused mirrors. `apply` removes them.

    A `thorough` round also asks each host what it has, and the forge for deleted issues.
    """
    before = now - gateway.settings.upkeep.history_days * DAY
    if apply:
        stale = await gateway.db.write(lambda tx: history.forget(tx, before))
    else:
        stale = await gateway.db.read(lambda db: history.count(db, before))
    verdicts, failures = [], {}
    for host in gateway.hosts:
        try:
            verdicts += await workspaces.tidy(gateway, host, now, apply=apply, thorough=thorough)
        except chores.ChoreFailed as error:
            failures[host] = str(error)
    # At least a day, since a push that is on its way to the forge holds no lock on its mirror.
    used_before = now - max(gateway.settings.upkeep.workspace_days, 1) * DAY
    data_dir = gateway.settings.server.data_dir
    mirrors = await asyncio.to_thread(folders.tidy, data_dir, used_before, apply=apply)
    return Round(apply, stale, verdicts, failures, mirrors)
