"""Notifications: one row for each channel that is to get one."""

from sqlalchemy import Index, UniqueConstraint

from forgebot.store.columns import Row, optional_timestamp, serial, timestamp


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
