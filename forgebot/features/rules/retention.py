"""Says when an event is blanked. Its key stays, so that a feed's old entry never counts again."""

from sqlalchemy import ColumnElement
from sqlmodel import col

from forgebot.features.rules.tables import EventRow
from forgebot.store.retention import Expiry


def _old(before: float) -> ColumnElement[bool]:
    return (col(EventRow.at) < before) & (col(EventRow.type) != "")


EXPIRIES = (Expiry("events", EventRow, _old, blanks=("type", "subject", "note")),)
