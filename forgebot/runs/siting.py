"""Gathers the facts about the host on which a thread works, or would start."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlmodel import Session, col, select

from forgebot.config.settings import Policy
from forgebot.gateway import Gateway
from forgebot.runs import capacity, placement, wording
from forgebot.runs.inputs import Input, Message
from forgebot.runs.placement import Candidate
from forgebot.runs.state import ThreadState
from forgebot.store.host_tables import HostRow
from forgebot.store.lookups import rows_with
from forgebot.store.tables import CooldownRow, SessionRow, ThreadRow


@dataclass(frozen=True)
class Site:
    host: Candidate
    ahead: int
    """Threads that have waited longer for it, counted to one past its free slots."""
    lines: tuple[str, ...]
    silence: str | None
    departure: str
    is_renamed: bool = False


def find(
    gateway: Gateway,
    db: Session,
    thread: ThreadRow,
    state: ThreadState,
    inputs: Sequence[Input],
    policy: Policy,
    now: float,
) -> Site:
    rows = {row.name: row for row in rows_with(db, HostRow)}
    names = policy.hosts or list(gateway.hosts)
    session = db.get(SessionRow, state.run.session) if state.run and state.run.session else None
    if session and session.host in gateway.hosts:
        names = [session.host]
    used, resting = capacity.used(db, names), _resting(db, now) if names[1:] else set()
    allowed = [_candidate(gateway, name, rows.get(name), used[name], resting) for name in names]
    hosts = placement.choices(allowed, state.host, _named(state, inputs), policy.sequence)
    for host in [*(host for host in hosts if host.free), hosts[0]]:
        if (ahead := capacity.waiting_before(db, host.name, thread, host.free + 1)) < host.free:
            break
    is_silent = host.name in rows and rows[host.name].absence == "silent"
    return Site(
        host=host,
        ahead=ahead,
        lines=tuple(host.name for host in hosts),
        silence=host.hold if is_silent else None,
        departure=_leaving(rows.get(state.host or "")) or "can no longer take it",
        is_renamed=state.host not in gateway.hosts and not host.settings.url,
    )


def _candidate(
    gateway: Gateway, name: str, row: HostRow | None, used: int, resting: set[tuple[str, str]]
) -> Candidate:
    host, leaving = gateway.hosts[name], _leaving(row)
    hold = host.trouble or host.shortage
    if row and row.absence == "silent":
        hold = wording.host_silent(name, host.settings.lost_after_minutes * 60)
    elif leaving:
        hold = f"The host {name} {leaving}; it starts when a host can take it."
    return Candidate(
        name=name,
        settings=host.settings,
        used=used,
        leaving=leaving,
        hold=hold,
        resting=[agent for where, agent in resting if where == name],
    )


def _leaving(row: HostRow | None) -> str | None:
    if row and row.absence == "lost":
        return "was lost"
    return "is drained" if row and row.draining else None


def _resting(db: Session, now: float) -> set[tuple[str, str]]:
    cooling = select(CooldownRow.host, CooldownRow.agent).where(col(CooldownRow.until) > now)
    return set(db.exec(cooling))


def _named(state: ThreadState, inputs: Sequence[Input]) -> str | None:
    """By the request that opened the run, or is about to."""
    new = (given for given in inputs if isinstance(given, Message))
    return next(iter([*(r.agent for r in state.requests), *(m.agent for m in new)]), None)
