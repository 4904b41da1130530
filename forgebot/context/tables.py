"""Stores what each conversation has been told, and says when that is forgotten."""

from sqlmodel import Field, col

from forgebot.store.columns import Row, timestamp
from forgebot.store.retention import Expiry


class SeenRow(Row, table=True):
    """What one conversation of an agent holds. Without this row, it is told everything again."""

    __tablename__ = "conversation_contexts"
    thread_id: str = Field(primary_key=True)
    agent: str = Field(primary_key=True)
    conversation: str = Field(primary_key=True)
    marks: bytes
    """A JSON object of `compose.Marks`."""
    at: float = timestamp(index=True)


EXPIRIES = (Expiry(None, SeenRow, lambda before: col(SeenRow.at) < before),)
