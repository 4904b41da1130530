"""The tables. Times are seconds since the epoch; `bytes` columns hold JSON.

A row with a `due_at` has work left. Wake-ups only make that work start sooner.
"""

from sqlalchemy import BigInteger, Double, Index, UniqueConstraint, text
from sqlmodel import Field

from forgebot.store.columns import HOLDS_WORK, Row, maybe_moment, moment, serial

_NEVER_REUSE_IDS = {"sqlite_autoincrement": True}
_HAS_REASON = text("reason != ''")


class FlagRow(Row, table=True):
    """One value for the whole installation."""

    __tablename__ = "flags"
    name: str = Field(primary_key=True)
    value: str


class ForgeRow(Row, table=True):
    __tablename__ = "forges"
    name: str = Field(primary_key=True)
    first_start: float = moment()
    bot: bytes | None = None
    delivered_at: float | None = maybe_moment()
    """Its last webhook."""
    polled_at: float | None = maybe_moment()
    poll_floor: float | None = maybe_moment()
    """On the forge's clock: from when a repository that is found next will be polled."""
    next_poll_at: float | None = maybe_moment()
    """The gateway that first finds it due moves it on, and makes that round of polls."""
    error: str = ""


class PinRow(Row, table=True):
    """Who had a name from the config when we first looked, since a freed name can be taken."""

    __tablename__ = "pins"
    forge: str = Field(primary_key=True)
    kind: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    remote_id: str


class RepoRow(Row, table=True):
    __tablename__ = "repos"
    forge: str = Field(primary_key=True)
    id: str = Field(primary_key=True)
    name: str
    allowed_as: str
    """The name under which `allowed_repos` admits it, which a rename does not change."""
    cursor: bytes | None = None
    error: str = ""


class InboundEventRow(Row, table=True):
    """A webhook, or an event that polling found. It goes once it has been read."""

    __tablename__ = "deliveries"
    id: int = serial()
    forge: str
    kind: str
    polled: bool = False
    received_at: float = moment(index=True)
    due_at: float | None = maybe_moment(index=True)
    tries: int = 0
    error: str = ""
    payload: bytes
    """Last, because SQLite reads through a long value to reach the columns after it."""


class IgnoredRow(Row, table=True):
    """Text that started nothing, and why."""

    __tablename__ = "ignored"
    __table_args__ = (
        Index("ix_ignored_listed", "at", sqlite_where=_HAS_REASON, postgresql_where=_HAS_REASON),
    )
    key: str = Field(primary_key=True)
    at: float = moment(index=True)
    is_mention: bool
    ref: str
    url: str
    author: str
    reason: str


class ThreadRow(Row, table=True):
    __tablename__ = "threads"
    __table_args__ = (
        Index(None, "queue_host", "queued_at"),
        Index(None, "status", "updated_at", "id"),
        HOLDS_WORK,
    )
    id: str = Field(primary_key=True)
    forge: str
    repo_id: str
    kind: str
    number: int
    ref: str = Field(index=True)
    job: str | None = Field(default=None, unique=True)
    """What finds a thread that began on no issue or pull request. Its `number` is 0."""
    url: str | None
    title: str
    state: bytes
    version: int = 0
    due_at: float | None = maybe_moment(index=True)
    checks_due_at: float | None = maybe_moment(index=True)
    queue_host: str | None = None
    queued_at: float | None = maybe_moment()
    """Set while the thread lacks only a slot, on any of the comma-separated `queue_host`."""
    # The rest repeats `state`, so that lists need not decode it.
    status: str = "idle"
    reason: str | None = None
    agent: str | None = None
    host: str | None = None
    run: str | None = None
    session: str | None = None
    last_result: str | None = None
    updated_at: float = moment(index=True)


class AliasRow(Row, table=True):
    """An issue or pull request that belongs to a thread."""

    __tablename__ = "aliases"
    forge: str = Field(primary_key=True)
    repo_id: str = Field(primary_key=True)
    kind: str = Field(primary_key=True)
    number: int = Field(primary_key=True, index=True)
    thread_id: str = Field(index=True)
    ref: str = Field(index=True)
    opened_by_bot: bool = False
    closed_at: float | None = maybe_moment()


class MessageRow(Row, table=True):
    __tablename__ = "messages"
    id: str = Field(primary_key=True)
    key: str = Field(unique=True)
    thread_id: str = Field(index=True)
    author: str
    text: str
    url: str
    addressed: bool
    state: str = "new"
    """new, then ignored or open, then done, failed or cancelled."""
    run_id: str | None = None
    at: float = moment()


class InboxRow(Row, table=True):
    __tablename__ = "inbox"
    id: int = serial()
    thread_id: str = Field(index=True)
    input: bytes


class RunRow(Row, table=True):
    __tablename__ = "runs"
    __table_args__ = (Index(None, "forge", "started_at"), Index(None, "result", "opened_at"))
    id: str = Field(primary_key=True)
    thread_id: str = Field(index=True)
    forge: str
    repo_id: str
    requester_id: str
    requester: str
    agent: str | None = None
    opened_at: float = moment(index=True)
    started_at: float | None = maybe_moment()
    ended_at: float | None = maybe_moment()
    result: str | None = None
    detail: str = ""
    has_agent: bool = True
    """False where it only runs commands, which no daily cap counts."""
    sequel: bytes | None = None
    """How a later message carries it on."""


class AttemptRow(Row, table=True):
    __tablename__ = "attempts"
    __table_args__ = (Index(None, "started_at", "input_tokens", "output_tokens", "cost_usd"),)
    run_id: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    agent: str
    started_at: float = moment()
    ended_at: float | None = maybe_moment()
    ending: str | None = None
    input_tokens: int | None = Field(default=None, sa_type=BigInteger)
    output_tokens: int | None = Field(default=None, sa_type=BigInteger)
    cost_usd: float | None = Field(default=None, sa_type=Double)


class HistoryRow(Row, table=True):
    """One line of a thread's history. The latest id is the `seq` of the API."""

    __tablename__ = "moments"
    __table_args__ = _NEVER_REUSE_IDS
    id: int = serial()
    thread_id: str = Field(index=True)
    run_id: str | None = Field(index=True)
    at: float = moment()
    kind: str
    text: str


class SessionRow(Row, table=True):
    """A runner on a bridge. Holding a slot is what claims capacity."""

    __tablename__ = "sessions"
    __table_args__ = (UniqueConstraint("host", "slot"),)
    id: str = Field(primary_key=True)
    run_id: str = Field(index=True)
    thread_id: str
    host: str
    slot: int | None
    tokens_valid: bool = True
    launched: bool = False
    grant: bytes | None = None
    writes: int = 0
    """What its agent has posted or changed on the forge, pushes apart."""
    last_order: int = 0
    last_report: int = 0


class RunnerCommandRow(Row, table=True):
    __tablename__ = "orders"
    session_id: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    command: bytes


class PostRow(Row, table=True):
    """A comment or reaction that the thread is owed."""

    __tablename__ = "posts"
    __table_args__ = (Index(None, "due_at", "error"),)
    id: int = serial()
    key: str = Field(unique=True)
    thread_id: str = Field(index=True)
    run_id: str | None = None
    place: bytes
    reacts_to: str | None = None
    """For a reaction, the kind of remark. `remote_id` is then that remark's."""
    text: str = ""
    remote_id: str | None = None
    maybe_sent: bool = False
    unanswered_since: float | None = maybe_moment()
    refused: bool = False
    position: int = 0
    """In its thread's queue. A change of its text sends it to the back."""
    owed_since: float = moment()
    due_at: float | None = maybe_moment()
    tries: int = 0
    error: str = ""


class CooldownRow(Row, table=True):
    __tablename__ = "cooldowns"
    host: str = Field(primary_key=True)
    agent: str = Field(primary_key=True)
    until: float = moment()
    ending: str
    strikes: int
