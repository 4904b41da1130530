"""Events, the work that they ask of rules, and each rule's own state."""

from sqlalchemy import Index
from sqlmodel import Field

from forgebot.store.columns import HOLDS_WORK, Row, maybe_moment, moment, serial


class EventRow(Row, table=True):
    """It stays, so that its key counts once. Its text is in its jobs."""

    __tablename__ = "events"
    __table_args__ = HOLDS_WORK
    key: str = Field(primary_key=True)
    at: float = moment(index=True)
    source: str
    type: str
    subject: str
    rules: bytes
    """The names of those that took it."""
    note: str = ""
    """Why one did not."""


class JobRow(Row, table=True):
    """One event's work for one rule. It goes when its run has ended."""

    __tablename__ = "rule_jobs"
    __table_args__ = (Index(None, "state", "rule", "id"), HOLDS_WORK)
    id: int = serial()
    rule: str
    state: str = "waiting"
    """waiting, then starting, then running. The last two hold one of the rule's places."""
    event: bytes | None
    """None once it is running."""
    repo: str
    topic: str
    """Jobs with the same one share a thread, and so take turns."""
    thread_id: str | None = Field(default=None, index=True)
    by_stranger: bool = False
    forced: bool = False
    """The operator asked for it, so a pause does not hold it."""
    at: float = moment()
    due_at: float | None = maybe_moment()
    tries: int = 0
    error: str = ""


class RuleRow(Row, table=True):
    __tablename__ = "rules"
    name: str = Field(primary_key=True)
    since: float | None = maybe_moment()
    """None while the config lacks it."""
    schedule: str = ""
    """What `cron_at` was worked out from."""
    cron_at: float | None = maybe_moment()
    paused_by: str | None = None
    paused_until: float | None = maybe_moment()
    reason: str = ""
    started_at: float | None = maybe_moment()
    last_run: str | None = None
    printed: str = ""
    """Digests of the lines without an id in its command's last output."""
