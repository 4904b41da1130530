"""Forgets old rows that nothing needs. Messages, runs, attempts and their timelines stay."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, func, select, update

from forgebot.app.upkeep import rooms
from forgebot.store.notification_tables import NotificationRow
from forgebot.store.question_tables import QuestionRow
from forgebot.store.rule_tables import EventRow
from forgebot.store.tables import IgnoredRow, InboundEventRow, PostRow, ThreadRow

DAY = 86_400


@dataclass(frozen=True)
class Stale:
    deliveries: int
    ignored_mentions: int
    posts: int
    questions: int = 0
    notifications: int = 0
    events: int = 0
    room_messages: int = 0
    closed_rooms: int = 0


def count(db: Session, before: float) -> Stale:
    kinds = (_deliveries, _ignored, _posts, _questions, _notifications, _events)
    more = (rooms.old_messages, rooms.long_closed)
    counts = (select(func.count()).where(kind(before)) for kind in (*kinds, *more))
    return Stale(*(db.exec(each).one() for each in counts))


def forget(tx: Session, before: float) -> Stale:
    # The keys stay. Without them, an old mention or a feed's old entry could pass for a new one.
    blank = update(IgnoredRow).values(ref="", url="", author="", reason="")
    bare = update(EventRow).values(type="", subject="", note="")
    return Stale(
        tx.exec(delete(InboundEventRow).where(_deliveries(before))).rowcount,
        tx.exec(blank.where(_ignored(before))).rowcount,
        tx.exec(delete(PostRow).where(_posts(before))).rowcount,
        tx.exec(delete(QuestionRow).where(_questions(before))).rowcount,
        tx.exec(delete(NotificationRow).where(_notifications(before))).rowcount,
        tx.exec(bare.where(_events(before))).rowcount,
        *rooms.forget(tx, before),
    )


def _deliveries(before: float) -> ColumnElement[bool]:
    return col(InboundEventRow.due_at).is_(None) & (col(InboundEventRow.received_at) < before)


def _ignored(before: float) -> ColumnElement[bool]:
    return (col(IgnoredRow.at) < before) & (col(IgnoredRow.ref) != "")


def _posts(before: float) -> ColumnElement[bool]:
    """A run that still waits needs its status comment's row, however old."""
    idle = select(ThreadRow.id).where(ThreadRow.status == "idle")
    is_settled = col(PostRow.due_at).is_(None) & (col(PostRow.owed_since) < before)
    return is_settled & col(PostRow.thread_id).in_(idle)


def _questions(before: float) -> ColumnElement[bool]:
    """An open one has no end. Whoever asked may still look at an answer while its thread works."""
    busy = select(ThreadRow.id).where(col(ThreadRow.status).in_(("running", "queued", "waiting")))
    thread = col(QuestionRow.thread_id)
    return (col(QuestionRow.ended_at) < before) & (thread.is_(None) | thread.not_in(busy))


def _notifications(before: float) -> ColumnElement[bool]:
    return col(NotificationRow.due_at).is_(None) & (col(NotificationRow.at) < before)


def _events(before: float) -> ColumnElement[bool]:
    return (col(EventRow.at) < before) & (col(EventRow.type) != "")
