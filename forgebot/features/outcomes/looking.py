"""The job that asks a forge how a pull request has ended. Without an event, it asks nothing."""

import time

import structlog
from sqlmodel import Session, col, select

from forgebot.errors import GONE, ForgeError, ForgeUnavailable
from forgebot.features.outcomes import records
from forgebot.features.outcomes.tables import PullRow
from forgebot.forges.code import PullState
from forgebot.gateway import Gateway
from forgebot.retry import RetryPolicy
from forgebot.store.database import Transaction
from forgebot.store.tables import RunRow

log = structlog.get_logger()

AT_A_TIME = 4
"""Those from an earlier release wait for the next sweep after this many: 1,440 in an hour."""
WHILE_AWAY = RetryPolicy(5, 3600)
WHILE_REFUSED = RetryPolicy(60, 3600, max_tries=30)
"""A token or its rights may be mended, so a refusal is tried again for about a day."""


async def look(gateway: Gateway, forge: str) -> float | None:
    """Read a few of a forge's due pull requests, and return when to read more."""

    def due(db: Session) -> list[PullRow]:
        own = select(PullRow).where(col(PullRow.due_at) <= time.time(), PullRow.forge == forge)
        return list(db.exec(own.order_by(col(PullRow.due_at).desc()).limit(AT_A_TIME + 1)))

    rows = await gateway.db.read(due)
    for row in rows[:AT_A_TIME]:
        if not await _read(gateway, row):
            return None
    return 0 if any(row.due_at for row in rows[AT_A_TIME:]) else None


async def _read(gateway: Gateway, seen: PullRow) -> bool:
    """Store what the forge says of one pull request. Returns False if it has to be asked again."""
    found = retry_at = None
    try:
        if forge := gateway.forges.get(seen.forge):
            found = await forge.code.pull(seen.place)
    except ForgeUnavailable as error:
        retry_at = WHILE_AWAY.next_try(time.time(), seen.tries + 1, retry_after=error.retry_after)
    except ForgeError as error:
        log.warning("pull request unread", thread=seen.thread_id, error=gateway.mask(str(error)))
        if error.status not in GONE:
            retry_at = WHILE_REFUSED.next_try(time.time(), seen.tries + 1)

    def store(tx: Transaction) -> None:
        row = tx.get_one(PullRow, (seen.forge, seen.repo_id, seen.number))
        if row.hints == seen.hints:  # Otherwise it may have changed again, and stays due.
            row.due_at, row.tries = retry_at, row.tries + 1 if retry_at else 0
        if retry_at:
            return
        with records.changing(gateway, tx, row.thread_id):
            if found:
                _copy(found, row)
            elif row.opened_at is None:
                row.opened_at = _guess_opening(tx, row)

    await gateway.db.write(store)
    return retry_at is None


def _copy(found: PullState, row: PullRow) -> None:
    state = "merged" if found.merged_as else "open" if found.subject.is_open else "closed"
    now = time.time()
    row.ended_at = None if state == "open" else found.closed_at or row.ended_at or now
    row.state, row.opened_at = state, found.opened_at or row.opened_at or now


def _guess_opening(db: Session, row: PullRow) -> float:
    """Date a pull request that the forge no longer shows by its thread's first run."""
    runs = select(RunRow).where(RunRow.thread_id == row.thread_id).order_by(col(RunRow.opened_at))
    first = db.exec(runs.limit(1)).first()
    return (first.ended_at or first.opened_at) if first else time.time()
