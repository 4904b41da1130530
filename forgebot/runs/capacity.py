"""A host's slots, and the line of threads that wait for one."""

from sqlmodel import Session, col, func, select

from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.tables import SessionRow, ThreadRow


def taken_slots(db: Session, host: str) -> set[int]:
    held = select(SessionRow.slot).where(SessionRow.host == host, col(SessionRow.slot) >= 0)
    return {slot for slot in db.exec(held) if slot is not None}


def waiting_before(db: Session, host: str, thread: ThreadRow, limit: int) -> int:
    """How many threads are ahead of this one, counted no further than `limit`."""
    line = select(ThreadRow.id).where(ThreadRow.queue_host == host, ThreadRow.id != thread.id)
    if thread.queued_at is not None:
        line = line.where(col(ThreadRow.queued_at) < thread.queued_at)
    return db.exec(select(func.count()).select_from(line.limit(limit).subquery())).one()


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
