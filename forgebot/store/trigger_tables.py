"""Stores the assignments and reasons for a review, which ask for work without a mention."""

from sqlalchemy import ColumnElement, Index
from sqlmodel import Field, col

from forgebot.spans import DAY
from forgebot.store.columns import Row, optional_timestamp, timestamp
from forgebot.store.retention import Expiry


class TriggerRow(Row, table=True):
    """One such event by an allowed user. The row stays so that its key counts once."""

    __tablename__ = "triggers"
    __table_args__ = (Index(None, "forge", "repo_id", "number"),)
    key: str = Field(primary_key=True)
    forge: str
    repo_id: str
    kind: str
    number: int
    act: str
    """The end of the event's type, such as `assigned`."""
    happened_at: float = timestamp()
    """On the forge's clock."""
    at: float = timestamp()
    due_at: float | None = optional_timestamp(index=True)
    tries: int = 0
    message_id: str | None = None
    """The message that it became, or the mention that stands for it."""
    commit: str = ""
    """The commit of which it asked for a review."""
    by_stranger: bool = False
    """The assigned issue's author is not an allowed user."""
    event: bytes
    """The encoded `RepoEvent`."""


def _old(before: float) -> ColumnElement[bool]:
    # A week more, so that however little history is kept, no poll finds the event anew.
    return col(TriggerRow.due_at).is_(None) & (col(TriggerRow.at) < before - 7 * DAY)


EXPIRIES = (Expiry(None, TriggerRow, _old),)
