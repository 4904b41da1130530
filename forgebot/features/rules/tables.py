"""The tables of events, of the work that they ask of rules, and of each rule's own state."""

from sqlalchemy import ColumnElement, Index
from sqlmodel import Field, col

from forgebot.store.columns import HOLDS_WORK, Row, optional_timestamp, serial, timestamp
from forgebot.store.retention import Expiry


class EventRow(Row, table=True):
    """An event that was received. The row stays so that its key counts once; its jobs hold its
    text.
    """

    __tablename__ = "events"
    __table_args__ = HOLDS_WORK
    key: str = Field(primary_key=True)
    at: float = timestamp(index=True)
    source: str
    type: str
    subject: str
    rules: bytes
    """The names of the rules that took it."""
    note: str = ""
    """Why a rule did not take it."""


class JobRow(Row, table=True):
    """One event's work for one rule. It is deleted when its run has ended."""

    __tablename__ = "rule_jobs"
    __table_args__ = (Index(None, "state", "rule", "id"), HOLDS_WORK)
    id: int = serial()
    rule: str
    state: str = "waiting"
    """`waiting`, then `starting`, then `running`. The last two count against the rule's limit."""
    event: bytes | None
    """The encoded `Event`, or None once the job is running."""
    repo: str
    topic: str
    """Jobs with the same topic share a thread, and so take turns."""
    thread_id: str | None = Field(default=None, index=True)
    by_stranger: bool = False
    forced: bool = False
    """The operator asked for it, so a pause does not hold it."""
    at: float = timestamp()
    due_at: float | None = optional_timestamp()
    tries: int = 0
    error: str = ""


class RuleRow(Row, table=True):
    """One rule's schedule, pause and last run."""

    __tablename__ = "rules"
    name: str = Field(primary_key=True)
    since: float | None = optional_timestamp()
    """When the rule appeared in the config, or None while the config lacks it."""
    schedule: str = ""
    """The cron expression and time zone that `cron_at` was worked out from."""
    cron_at: float | None = optional_timestamp()
    paused_by: str | None = None
    paused_until: float | None = optional_timestamp()
    reason: str = ""
    started_at: float | None = optional_timestamp()
    last_run: str | None = None
    printed: str = ""
    """Digests of the lines without an id in its command's last output."""


def _old(before: float) -> ColumnElement[bool]:
    return (col(EventRow.at) < before) & (col(EventRow.type) != "")


# The key stays, so that a feed's old entry never counts again.
EXPIRIES = (Expiry("events", EventRow, _old, blanks=("type", "subject", "note")),)
