"""Runs one round of retention, for the gateway's own schedule and for `forgebot gc`."""

from dataclasses import dataclass

from forgebot.app.upkeep import chores, history, workspaces
from forgebot.gateway import Gateway


@dataclass(frozen=True)
class Round:
    """What a round of retention removed, or would remove."""

    applied: bool
    history: dict[str, int]
    workspaces: list[workspaces.Verdict]
    failures: dict[str, str]
    """Why workspaces could not be looked at, by host."""


async def collect(gateway: Gateway, now: float, *, apply: bool) -> Round:
    """Find old history and finished workspaces, and remove them if `apply` is set."""
    before = now - gateway.settings.upkeep.history_days * history.DAY
    if apply:
        stale = await gateway.db.write(lambda tx: history.forget(tx, before))
    else:
        stale = await gateway.db.read(lambda db: history.count(db, before))
    verdicts, failures = [], {}
    for host in gateway.hosts:
        try:
            verdicts += await workspaces.tidy(gateway, host, now, apply=apply)
        except chores.ChoreFailed as error:
            failures[host] = str(error)
    return Round(apply, stale, verdicts, failures)
