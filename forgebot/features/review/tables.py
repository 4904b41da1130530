"""The table of the reviews and commits that are asked for, and when those are forgotten."""

from sqlmodel import Field, col

from forgebot.store.columns import Row, optional_timestamp, timestamp
from forgebot.store.retention import Expiry


class ReviewJobRow(Row, table=True):
    """One `/review`, `/apply` or `/remember`."""

    __tablename__ = "review_jobs"
    id: str = Field(primary_key=True)
    thread_id: str = Field(index=True)
    is_open: bool = True
    at: float = timestamp()
    due_at: float | None = optional_timestamp(index=True)
    state: bytes


EXPIRIES = (
    Expiry(
        None,
        ReviewJobRow,
        lambda before: ~col(ReviewJobRow.is_open) & (col(ReviewJobRow.at) < before),
    ),
)
