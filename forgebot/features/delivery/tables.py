"""Verified deliveries, their evidence, and how long their stages took."""

from sqlalchemy import Double, Index
from sqlmodel import Field

from forgebot.store.columns import Row, optional_timestamp, serial, timestamp


class VerifiedDeliveryRow(Row, table=True):
    """One `/deliver`, with its state machine's state."""

    __tablename__ = "delivery_loops"
    id: str = Field(primary_key=True)
    thread_id: str = Field(index=True)
    open_in: str | None = Field(unique=True)
    """Its thread's id until it has ended, so that a thread has one at a time."""
    question_id: str | None = None
    began_at: float = timestamp(index=True)
    due_at: float | None = optional_timestamp(index=True)
    state: bytes


class EvidenceRow(Row, table=True):
    """The result of one verification, kept so that the same files need not pass twice."""

    __tablename__ = "delivery_evidence"
    id: int = serial()
    loop_id: str = Field(index=True)
    key: str = Field(index=True)
    """A digest of the repository, the tree and the commands."""
    passed: bool
    at: float = timestamp()
    verification: bytes


class StageTimeRow(Row, table=True):
    """How long one stage took in a repository, from which stalls are judged."""

    __tablename__ = "delivery_times"
    __table_args__ = (Index(None, "forge", "repo_id", "id"),)
    id: int = serial()
    forge: str
    repo_id: str
    stage: str
    seconds: float = Field(sa_type=Double)
