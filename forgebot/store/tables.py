"""The core's tables. Times are seconds since the epoch; `bytes` columns hold JSON.

A row with a `due_at` has work left. Wake-ups only make that work start sooner.
"""

from sqlalchemy import BigInteger, Double, Index, UniqueConstraint, text
from sqlmodel import Field

from forgebot.store.columns import HOLDS_WORK, Row, optional_timestamp, serial, timestamp

_NEVER_REUSE_IDS = {"sqlite_autoincrement": True}
_HAS_REASON = text("reason != ''")


class FlagRow(Row, table=True):
    """One value for the whole installation."""

    __tablename__ = "flags"
    name: str = Field(primary_key=True)
    value: str


class ForgeRow(Row, table=True):
    """What the gateway knows about one forge: its bot account, and how far polling has got."""

    __tablename__ = "forges"
    name: str = Field(primary_key=True)
    first_start: float = timestamp()
    bot: bytes | None = None
    delivered_at: float | None = optional_timestamp()
    """When its last webhook came."""
    polled_at: float | None = optional_timestamp()
    poll_floor: float | None = optional_timestamp()
    """The time, on the forge's clock, from which a newly found repository is polled."""
    next_poll_at: float | None = optional_timestamp()
    """When the next round of polls is due. The gateway that moves this on makes it."""
    error: str = ""


class PinRow(Row, table=True):
    """The account that had a name from the config at first, since a freed name can be taken."""

    __tablename__ = "pins"
    forge: str = Field(primary_key=True)
    kind: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    remote_id: str


class RepoRow(Row, table=True):
    """A repository that the allow-list admits, with its polling cursor."""

    __tablename__ = "repos"
    forge: str = Field(primary_key=True)
    id: str = Field(primary_key=True)
    name: str
    allowed_as: str
    """The name under which `allowed_repos` admits it, which a rename does not change."""
    cursor: bytes | None = None
    error: str = ""


class InboundEventRow(Row, table=True):
    """A webhook, or an event that polling found. It is deleted once it has been read."""

    __tablename__ = "deliveries"
    id: int = serial()
    forge: str
    kind: str
    polled: bool = False
    received_at: float = timestamp(index=True)
    due_at: float | None = optional_timestamp(index=True)
    tries: int = 0
    error: str = ""
    payload: bytes
    """Kept last, because SQLite reads through a long value to reach later columns."""


class IgnoredRow(Row, table=True):
    """A comment that started nothing, and the reason."""

    __tablename__ = "ignored"
    __table_args__ = (
        Index("ix_ignored_listed", "at", sqlite_where=_HAS_REASON, postgresql_where=_HAS_REASON),
        Index(
            "ix_ignored_by_repo",
            "forge",
            "repo_id",
            "at",
            sqlite_where=_HAS_REASON,
            postgresql_where=_HAS_REASON,
        ),
    )
    key: str = Field(primary_key=True)
    at: float = timestamp(index=True)
    is_mention: bool
    forge: str | None = None
    repo_id: str | None = None
    """Without these two, only the holders of a token are shown the row."""
    ref: str
    url: str
    author: str
    reason: str
    excerpt: str = Field(default="", sa_column_kwargs={"server_default": ""})
    """The masked text around the mention."""


class ThreadRow(Row, table=True):
    """One line of work: an issue or pull request, with its state machine's state."""

    __tablename__ = "threads"
    __table_args__ = (
        Index(None, "queue_host", "queued_at"),
        Index(None, "status", "updated_at", "id"),
        Index("ix_threads_by_repo", "forge", "repo_id", "status", "updated_at", "id"),
        HOLDS_WORK,
    )
    id: str = Field(primary_key=True)
    forge: str
    repo_id: str
    kind: str
    number: int
    ref: str = Field(index=True)
    job: str | None = Field(default=None, unique=True)
    """The key of a thread that began on no issue or pull request. Its `number` is 0."""
    url: str | None
    title: str
    state: bytes
    version: int = 0
    due_at: float | None = optional_timestamp(index=True)
    checks_due_at: float | None = optional_timestamp(index=True)
    queue_host: str | None = None
    queued_at: float | None = optional_timestamp()
    """Set while the thread lacks only a slot, on any of the comma-separated `queue_host`."""
    # The rest repeats `state`, so that lists need not decode it.
    status: str = "idle"
    reason: str | None = None
    agent: str | None = None
    host: str | None = None
    run: str | None = None
    session: str | None = None
    last_result: str | None = None
    updated_at: float = timestamp(index=True)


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
    closed_at: float | None = optional_timestamp()


class MessageRow(Row, table=True):
    """One authorised request or reply, stored once under its `key`."""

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
    at: float = timestamp()


class InboxRow(Row, table=True):
    """An input that a thread's state machine has not handled yet."""

    __tablename__ = "inbox"
    id: int = serial()
    thread_id: str = Field(index=True)
    input: bytes


class RunRow(Row, table=True):
    """One stretch of work on a thread."""

    __tablename__ = "runs"
    __table_args__ = (
        Index(None, "forge", "started_at"),
        Index(None, "result", "opened_at"),
        Index("ix_runs_by_repo", "forge", "repo_id", "opened_at"),
    )
    id: str = Field(primary_key=True)
    thread_id: str = Field(index=True)
    forge: str
    repo_id: str
    requester_id: str
    requester: str
    agent: str | None = None
    opened_at: float = timestamp(index=True)
    started_at: float | None = optional_timestamp()
    ended_at: float | None = optional_timestamp()
    result: str | None = None
    detail: str = ""
    has_agent: bool = True
    """False for a run that only runs commands, which no daily cap counts."""
    sequel: bytes | None = None
    """The `ResumePoint` from which a later message carries this run on."""


class AttemptRow(Row, table=True):
    """One agent's try within a run, and what it spent."""

    __tablename__ = "attempts"
    __table_args__ = (
        Index(
            "ix_attempts_spending",
            "started_at",
            "input_tokens",
            "output_tokens",
            "cost_usd",
            "estimated_usd",
        ),
    )
    run_id: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    agent: str
    started_at: float = timestamp()
    ended_at: float | None = optional_timestamp()
    ending: str | None = None
    input_tokens: int | None = Field(default=None, sa_type=BigInteger)
    output_tokens: int | None = Field(default=None, sa_type=BigInteger)
    cost_usd: float | None = Field(default=None, sa_type=Double)
    estimated_usd: float | None = Field(default=None, sa_type=Double)
    """The part of the cost that was worked out from tokens."""


class HistoryRow(Row, table=True):
    """One line of a thread's history. The latest id is the `seq` of the API."""

    __tablename__ = "moments"
    __table_args__ = _NEVER_REUSE_IDS
    id: int = serial()
    thread_id: str = Field(index=True)
    run_id: str | None = Field(index=True)
    at: float = timestamp()
    kind: str
    text: str


class SessionRow(Row, table=True):
    """A runner on a bridge. It uses up its host's capacity while it holds a `slot`."""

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
    """How many things its agent has posted or changed on the forge, not counting pushes."""
    last_order: int = 0
    last_report: int = 0


class RunnerCommandRow(Row, table=True):
    """A numbered command for a runner to fetch."""

    __tablename__ = "orders"
    session_id: str = Field(primary_key=True)
    number: int = Field(primary_key=True)
    command: bytes


class PostRow(Row, table=True):
    """A comment or reaction for a thread, from when it is queued until after it is sent."""

    __tablename__ = "posts"
    __table_args__ = (Index(None, "due_at", "error"),)
    id: int = serial()
    key: str = Field(unique=True)
    thread_id: str = Field(index=True)
    run_id: str | None = None
    place: bytes
    reacts_to: str | None = None
    """The kind of remark that a reaction goes on. `remote_id` is then that remark's id."""
    text: str = ""
    remote_id: str | None = None
    maybe_sent: bool = False
    unanswered_since: float | None = optional_timestamp()
    refused: bool = False
    position: int = 0
    """Its place in its thread's queue. A change of its text sends it to the back."""
    owed_since: float = timestamp()
    due_at: float | None = optional_timestamp()
    tries: int = 0
    error: str = ""


class SentFormRow(Row, table=True):
    """A form of the page that has been carried out, so that a second copy of it does nothing."""

    __tablename__ = "sent_forms"
    digest: str = Field(primary_key=True)
    at: float = timestamp()


class CooldownRow(Row, table=True):
    """A time during which an agent is not tried on a host, after a limit or a failure."""

    __tablename__ = "cooldowns"
    host: str = Field(primary_key=True)
    agent: str = Field(primary_key=True)
    until: float = timestamp()
    ending: str
    strikes: int
