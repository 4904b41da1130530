"""A host's slots, and the line of threads that wait for one."""

import math

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.tables import SessionRow, ThreadRow

# Built once, since every decision runs them.
_HELD = select(SessionRow.slot).where(
    SessionRow.host == bindparam("host"), col(SessionRow.slot) >= 0
)
_AHEAD = (
    select(ThreadRow.id)
    .where(ThreadRow.queue_host == bindparam("host"), ThreadRow.id != bindparam("id"))
    .where(col(ThreadRow.queued_at) < bindparam("since"))
    .limit(bindparam("limit"))
)


def taken_slots(db: Session, host: str) -> set[int]:
    return {slot for slot in db.exec(_HELD, params={"host": host}) if slot is not None}


def waiting_before(db: Session, host: str, thread: ThreadRow, limit: int) -> int:
    """How many threads are ahead of this one, counted no further than `limit`."""
    since = math.inf if thread.queued_at is None else thread.queued_at
    wanted = {"host": host, "id": thread.id, "since": since, "limit": limit}
    return len(db.exec(_AHEAD, params=wanted).all())


def call_next(tx: Transaction, host: str, capacity: int) -> None:
    free = capacity - len(taken_slots(tx, host))
    line = select(ThreadRow.id).where(ThreadRow.queue_host == host)
    for thread_id in tx.exec(line.order_by(col(ThreadRow.queued_at)).limit(max(free, 0))).all():
        inbox.mark_due(tx, thread_id)


def wake_all_queued(tx: Transaction, status: str = "queued") -> None:
    """For when what held every thread back has changed."""
    queued = select(ThreadRow.id).where(ThreadRow.status == status)
    for thread_id in tx.exec(queued.order_by(col(ThreadRow.updated_at))).all():
        inbox.mark_due(tx, thread_id)
