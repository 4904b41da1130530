"""Notifications: one row for each channel that is to get one."""

from sqlalchemy import ColumnElement, Index, UniqueConstraint
from sqlmodel import col

from forgebot.store.columns import Row, optional_timestamp, serial, timestamp
from forgebot.store.retention import Expiry


class NotificationRow(Row, table=True):
    """One notification for one channel, from when it is queued until it is forgotten."""

    __tablename__ = "notifications"
    __table_args__ = (UniqueConstraint("key", "channel"), Index(None, "channel", "at"))
    id: int | None = serial()
    key: str
    channel: str
    title: str
    text: str
    question_id: str | None = None
    """Its link is made when it is sent, and never stored."""
    at: float = timestamp(index=True)
    due_at: float | None = optional_timestamp(index=True)
    """Set until it is sent or given up."""
    failures: int = 0
    error: str | None = None
    """Why the last try failed."""
    sent_at: float | None = optional_timestamp()


def _settled(before: float) -> ColumnElement[bool]:
    return col(NotificationRow.due_at).is_(None) & (col(NotificationRow.at) < before)


EXPIRIES = (Expiry("notifications", NotificationRow, _settled),)
