"""Forgets old rows that nothing needs. Messages, runs, attempts and their timelines stay."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, func, select, update

from forgebot.store.tables import DeliveryRow, IgnoredRow, PostRow, ThreadRow

DAY = 86_400


@dataclass(frozen=True)
class Stale:
    deliveries: int
    ignored_mentions: int
    posts: int


def count(db: Session, before: float) -> Stale:
    kinds = (_deliveries(before), _ignored(before), _posts(before))
    return Stale(*(db.exec(select(func.count()).where(kind)).one() for kind in kinds))


def forget(tx: Session, before: float) -> Stale:
    # The key stays. Without it, a poll could take an old mention for a new one.
    blank = update(IgnoredRow).values(ref="", url="", author="", reason="")
    return Stale(
        tx.exec(delete(DeliveryRow).where(_deliveries(before))).rowcount,
        tx.exec(blank.where(_ignored(before))).rowcount,
        tx.exec(delete(PostRow).where(_posts(before))).rowcount,
    )


def _deliveries(before: float) -> ColumnElement[bool]:
    return col(DeliveryRow.due_at).is_(None) & (col(DeliveryRow.received_at) < before)


def _ignored(before: float) -> ColumnElement[bool]:
    return (col(IgnoredRow.at) < before) & (col(IgnoredRow.ref) != "")


def _posts(before: float) -> ColumnElement[bool]:
    """A run that still waits needs its status comment's row, however old."""
    idle = select(ThreadRow.id).where(ThreadRow.status == "idle")
    is_settled = col(PostRow.due_at).is_(None) & (col(PostRow.owed_since) < before)
    return is_settled & col(PostRow.thread_id).in_(idle)
