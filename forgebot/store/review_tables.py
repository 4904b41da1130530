"""Stores who is asked to review the bot's pull requests, and says when that is forgotten."""

from sqlmodel import Field, col

from forgebot.store.columns import Row, optional_timestamp, timestamp
from forgebot.store.retention import Expiry


class ReviewRequestRow(Row, table=True):
    """A person who asked for work on a pull request, and so is asked to review it."""

    __tablename__ = "review_requests"
    thread_id: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    reviewer_id: str = Field(primary_key=True)
    reviewer: str
    head: str = ""
    """The commit that the latest request was made for, if that is known."""
    at: float = timestamp()
    due_at: float | None = optional_timestamp(index=True)
    tries: int = 0


EXPIRIES = (Expiry(None, ReviewRequestRow, lambda before: col(ReviewRequestRow.at) < before),)
