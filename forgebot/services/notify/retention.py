"""Says when a notification that was sent or given up is removed."""

from sqlalchemy import ColumnElement
from sqlmodel import col

from forgebot.services.notify.tables import NotificationRow
from forgebot.store.retention import Expiry


def _settled(before: float) -> ColumnElement[bool]:
    return col(NotificationRow.due_at).is_(None) & (col(NotificationRow.at) < before)


EXPIRIES = (Expiry("notifications", NotificationRow, _settled),)
