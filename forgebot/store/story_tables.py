"""Stores what only a run's page shows: its transcript, its diff, and what it pushed."""

from sqlalchemy import Index
from sqlmodel import Field, col

from forgebot.store.columns import Row, serial, timestamp
from forgebot.store.retention import Expiry


class TranscriptRow(Row, table=True):
    """One item of a run's transcript, such as a tool call. Its text is masked."""

    __tablename__ = "transcript_items"
    __table_args__ = (Index(None, "run_id", "id"),)
    id: int = serial()
    run_id: str
    at: float = timestamp(index=True)
    kind: str
    text: str


class RunDiffRow(Row, table=True):
    """The latest diff of a run's workspace."""

    __tablename__ = "run_diffs"
    run_id: str = Field(primary_key=True)
    at: float = timestamp(index=True)
    changed: bytes
    """The runner's encoded `Changed`."""


class RunWorkRow(Row, table=True):
    """A run's pushes and pull requests. Kept like the run."""

    __tablename__ = "run_work"
    run_id: str = Field(primary_key=True)
    work: bytes
    """The encoded `Work`."""


EXPIRIES = (
    Expiry(None, TranscriptRow, lambda before: col(TranscriptRow.at) < before),
    Expiry(None, RunDiffRow, lambda before: col(RunDiffRow.at) < before),
)
