"""Finds the notification channels that fail, for the operator."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sqlmodel import Session, col, func, select

from forgebot.services.notify.tables import NotificationRow


@dataclass(frozen=True)
class FailingChannel:
    """A channel that did not take a notification, with the error."""

    channel: str
    error: str
    since: float
    owed: int
    """How many notifications wait. Zero means that the failed one was given up."""


def failing_channels(db: Session, channels: Iterable[str]) -> Iterator[FailingChannel]:
    """List the channels whose notifications are delayed or were given up.

    One that was given up counts until the channel has taken a later one.
    """
    for channel in channels:
        own = select(NotificationRow).where(NotificationRow.channel == channel)
        is_owed, failed = col(NotificationRow.due_at) >= 0, col(NotificationRow.error).is_not(None)
        row = db.exec(own.where(is_owed, failed).order_by(col(NotificationRow.at)).limit(1)).first()
        row = row or db.exec(own.order_by(col(NotificationRow.at).desc()).limit(1)).first()
        if row and row.error:
            owed = select(func.count()).where(NotificationRow.channel == channel, is_owed)
            yield FailingChannel(channel, row.error, row.at, db.exec(owed).one())
