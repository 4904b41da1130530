"""Keeps each run's hosts with their bytes, and names the blocked ones in its status comment."""

import time
from collections.abc import Sequence
from contextlib import suppress

from sqlmodel import Session, col, select

from forgebot.features.network.tables import RunHostRow
from forgebot.model.wording import code
from forgebot.reports import Report
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.tables import SessionRow
from forgebot_agents import wire
from forgebot_agents.network import destinations
from forgebot_agents.network.destinations import Destination

MOST_SHOWN = 5
_FIGURES = ("sent", "received", "connections", "refusals")


def record(tx: Transaction, session: SessionRow, traffic: wire.Traffic) -> None:
    """Add a runner's report to its run's figures."""
    known = {row.host: row for row in of_run(tx, session.run_id)}
    has_news = False
    for news in traffic.hosts:
        if not (row := known.get(news.host)):
            row = RunHostRow(
                run_id=session.run_id, host=news.host, is_noise=True, first_at=time.time()
            )
            tx.add(known.setdefault(news.host, row))
        if news.refusals and not news.is_noise:
            has_news |= row.is_noise
            row.is_noise = False
        for figure in _FIGURES:
            setattr(row, figure, getattr(row, figure) + getattr(news, figure))
    if has_news:
        inbox.mark_due(tx, session.thread_id)


def of_run(db: Session, run_id: str) -> Sequence[RunHostRow]:
    own = select(RunHostRow).where(RunHostRow.run_id == run_id)
    return db.exec(own.order_by(col(RunHostRow.first_at), col(RunHostRow.host))).all()


def report(db: Session, run_id: str) -> list[Report]:
    return [row.model_dump(include={"host", *_FIGURES}) for row in of_run(db, run_id)]


def still_blocked(rows: Sequence[RunHostRow], granted: Sequence[str]) -> list[Destination]:
    """List the refused hosts that people should know of, and that nobody has allowed since."""
    entries, blocked = list(map(destinations.parse, granted)), []
    for row in rows:
        if row.refusals and not row.is_noise:
            with suppress(ValueError):
                blocked.append(destinations.parse(row.host))
    return [host for host in blocked if host.looks_private or not is_open(host, entries)]


def is_open(host: Destination, entries: Sequence[Destination]) -> bool:
    """Tell whether a list includes a host. With no port, that is asked of HTTPS."""
    return destinations.is_listed(Destination(host.host, host.port or 443), entries)


def blocked_line(blocked: Sequence[Destination], handle: str | None) -> str:
    """Word the blocked hosts for a status comment. Give `handle` if people may allow them."""
    shown = blocked[:MOST_SHOWN]
    names = ", ".join(code(str(host)) for host in shown)
    names += " and others" if len(blocked) > MOST_SHOWN else ""
    advice = "The operator can add hosts to `network`."
    if handle and (public := [host for host in shown if not host.looks_private]):
        example = public[0] if len(shown) == 1 else "HOST"
        advice = f"{code(f'@{handle} /allow {example}')} opens {'one' if shown[1:] else 'it'}."
    return f"Blocked: {names}. {advice}"
