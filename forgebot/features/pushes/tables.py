"""Stores what each run has seen of the branches that it may push."""

import msgspec
from sqlmodel import Field, col

from forgebot.store.columns import Row, timestamp
from forgebot.store.retention import Expiry


class BranchRecord(msgspec.Struct, frozen=True):
    """Which of a branch's commits a run may rewrite. It is stored, so fields are only added."""

    known: tuple[str, ...] = ()
    """The branch's tip when the run began, and each tip that the run has pushed there."""
    kept: tuple[str, ...] = ()
    """Commits behind those tips that others added during the run, and their rebased copies."""


class RunBranchesRow(Row, table=True):
    """One run's records. A branch without one has no commit that the run may simply drop."""

    __tablename__ = "run_branches"
    run_id: str = Field(primary_key=True)
    records: bytes
    """A JSON object of `BranchRecord`, by repository id and ref."""
    at: float = timestamp(index=True)


# A week more, so that however little history is kept, a waiting run keeps its records.
EXPIRIES = (Expiry(None, RunBranchesRow, lambda before: col(RunBranchesRow.at) < before - 604_800),)
