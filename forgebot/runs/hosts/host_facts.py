"""Gathers the facts about the host on which a thread works, or would start."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlmodel import Session, col, select

from forgebot.config.hosts import HostSettings
from forgebot.config.settings import Policy
from forgebot.gateway import Gateway
from forgebot.model import placement, wording
from forgebot.model.inputs import Input, Message
from forgebot.model.placement import Candidate
from forgebot.model.state import ThreadState
from forgebot.runs.hosts import capacity
from forgebot.store.host_tables import HostRow
from forgebot.store.lookups import rows_with
from forgebot.store.tables import CooldownRow, SessionRow, ThreadRow

LATELY_SECONDS = 120
"""How long a host that some gateway has reached counts as in use. It allows for a restart."""


@dataclass(frozen=True)
class Site:
    """The host chosen for a thread, and the thread's place in its queue. `Facts` explains the
    fields.
    """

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
    """Choose the host on which a thread works or would start."""
    rows = {row.name: row for row in rows_with(db, HostRow)}
    names = policy.hosts or list(gateway.hosts)
    session = db.get(SessionRow, state.run.session) if state.run and state.run.session else None
    home = rows.get(state.host or "")
    # While gateways restart in turn, another may know a host that this one does not yet.
    is_shared = gateway.db.server is not None
    is_in_use = is_shared and home is not None and now - (home.seen_at or 0) < LATELY_SECONDS
    if session and is_shared and session.host not in gateway.hosts:
        return _unknown(session.host, home)
    if home and is_in_use and not (session or home.name in gateway.hosts or _leaving(home)):
        return _unknown(home.name, home)
    if session and session.host in gateway.hosts:
        names = [session.host]
    used, resting = capacity.used(db, names), _resting(db, now) if names[1:] else set()
    allowed = [_candidate(gateway, name, rows.get(name), used[name], resting) for name in names]
    hosts = placement.choices(allowed, state.host, _named(state, inputs), policy.sequence)
    for host in [*(host for host in hosts if host.free), hosts[0]]:
        if (ahead := capacity.waiting_before(db, host.name, thread, host.free + 1)) < host.free:
            break
    is_silent = host.name in rows and rows[host.name].absence == "silent"
    is_stopped = gateway.has_lone_bridge and gateway.hosts[host.name].trouble
    return Site(
        host=host,
        ahead=ahead,
        lines=tuple(host.name for host in hosts),
        silence=host.hold if is_silent or is_stopped else None,
        departure=_departure(home),
        is_renamed=not (state.host in gateway.hosts or is_in_use or host.settings.url),
    )


def _unknown(name: str, home: HostRow | None) -> Site:
    host = Candidate(name=name, settings=HostSettings(), hold=wording.host_unknown(name))
    return Site(host=host, ahead=0, lines=(), silence=None, departure=_departure(home))


def _departure(home: HostRow | None) -> str:
    return _leaving(home) or "can no longer take it"


def _candidate(
    gateway: Gateway, name: str, row: HostRow | None, used: int, resting: set[tuple[str, str]]
) -> Candidate:
    host, leaving = gateway.hosts[name], _leaving(row)
    hold = host.trouble or host.shortage
    if gateway.has_lone_bridge and host.trouble:
        # The error and its advice are for the operator, who finds them under the host.
        hold = wording.BRIDGE_STOPPED
    elif row and row.absence == "silent":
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
    """Return the agent named by the request that opened the run, or is about to."""
    new = (given for given in inputs if isinstance(given, Message))
    return next(iter([*(r.agent for r in state.requests), *(m.agent for m in new)]), None)
