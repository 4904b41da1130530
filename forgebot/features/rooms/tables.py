"""Rooms, and all that is in them. Whoever changes any of it first locks the room's own row."""

from sqlalchemy import Index, UniqueConstraint
from sqlmodel import Field

from forgebot.store.columns import HOLDS_WORK, Row, maybe_moment, moment


class RoomRow(Row, table=True):
    __tablename__ = "rooms"
    __table_args__ = HOLDS_WORK
    id: str = Field(primary_key=True)
    name: str
    open_name: str | None = Field(unique=True)
    """Set until it is closed, like `open_repo`."""
    open_repo: str | None = Field(default=None, unique=True)
    forge: str | None = None
    repo_id: str | None = None
    repo_name: str | None = None
    is_named: bool = True
    """False while only `room = true` has asked for it."""
    status: str = "active"
    """active, paused or closed."""
    status_at: float = moment()
    approvals: bytes = b"[]"
    """The actions that need one, beside those of the config."""
    seq: int = 0
    """Of its latest message."""
    watched_at: float | None = maybe_moment()
    watched_seq: int = 0
    due_at: float | None = maybe_moment(index=True)
    """When a claim may have expired."""


class RoomSecretRow(Row, table=True):
    __tablename__ = "room_secrets"
    id: str = Field(primary_key=True)
    room_id: str = Field(index=True)
    digest: str = Field(unique=True)
    label: str
    at: float = moment()


class MemberRow(Row, table=True):
    """An outside agent, or a thread, whose runs are the same member in turn."""

    __tablename__ = "room_members"
    __table_args__ = (UniqueConstraint("room_id", "folded_name"), Index(None, "room_id", "status"))
    id: str = Field(primary_key=True)
    room_id: str
    name: str
    folded_name: str
    status: str = "here"
    """here, left or removed."""
    muted: bool = False
    secret_id: str | None = None
    key_digest: str | None = Field(default=None, unique=True)
    """Of its connection's key. None once the client has hung up."""
    thread_id: str | None = Field(default=None, index=True)
    run_id: str | None = Field(default=None, index=True)
    brand: str = ""
    model: str = ""
    client: str = ""
    capabilities: bytes = b"[]"
    joined_at: float = moment()
    seen_at: float = moment()
    listening_until: float | None = maybe_moment()
    read_seq: int = 0
    mentioned_seq: int = 0
    heard_seq: int = 0
    """The mentions up to here have been in a tool's result."""
    exchanges: int = 0
    """How often it has addressed another agent since a person last wrote."""
    minute: int = 0
    changes: int = 0
    """Those that it has made in that minute."""


class RoomMessageRow(Row, table=True):
    __tablename__ = "room_messages"
    room_id: str = Field(primary_key=True)
    seq: int = Field(primary_key=True)
    key: str | None = Field(default=None, unique=True)
    """For news that may arrive twice."""
    kind: str
    """agent, human or system."""
    member_id: str | None
    """Who wrote it, or caused it."""
    author: str
    at: float = moment(index=True)
    channel: str = ""
    reply_to: int | None = None
    importance: str = "info"
    mentioned_ids: str = ""
    """With spaces between them."""
    mentioned_names: bytes = b"[]"
    attachments: bytes = b"[]"
    edited: bool = False
    retracted: bool = False
    text: str


class AttachmentRow(Row, table=True):
    __tablename__ = "room_attachments"
    id: str = Field(primary_key=True)
    room_id: str = Field(index=True)
    seq: int | None = None
    """None for an upload that no message has taken yet."""
    name: str
    size: int
    at: float = moment()
    content: bytes
    """The file itself, not JSON."""


class ClaimRow(Row, table=True):
    __tablename__ = "room_claims"
    id: str = Field(primary_key=True)
    room_id: str = Field(index=True)
    member_id: str
    pattern: str
    exclusive: bool = True
    reason: str = ""
    expires_at: float = moment()


class HandoffRow(Row, table=True):
    """It goes once the path is free, or the request is withdrawn."""

    __tablename__ = "room_handoffs"
    id: str = Field(primary_key=True)
    room_id: str = Field(index=True)
    member_id: str
    pattern: str
    message: str
    claim_ids: str
    """Those that are in its way, with spaces between them."""
    at: float = moment()


class TaskRow(Row, table=True):
    __tablename__ = "room_tasks"
    __table_args__ = (Index(None, "room_id", "status"),)
    id: str = Field(primary_key=True)
    room_id: str
    seq: int
    """Of the message that announced it, which gives tasks their order."""
    title: str
    note: str
    status: str
    owner_id: str | None = None
    owner: str | None = None
    blocked_by: str = ""
    """Ids, with spaces between them."""
    updated_at: float = moment()


class NoteRow(Row, table=True):
    __tablename__ = "room_notes"
    id: str = Field(primary_key=True)
    room_id: str = Field(index=True)
    kind: str
    title: str
    detail: str
    author: str
    at: float = moment()
    resolved_by: str | None = None
    resolution: str = ""


class ApprovalRow(Row, table=True):
    __tablename__ = "room_approvals"
    id: str = Field(primary_key=True)
    room_id: str = Field(index=True)
    member_id: str = Field(index=True)
    question_id: str
    action: str
    details: str
    at: float = moment()
    status: str = "pending"
    """Then approved, rejected, edited or cancelled."""
    remark: str = ""
    decided_by: str | None = None
    decided_at: float | None = maybe_moment()
    told_seq: int = 0
    """The message that gave the decision."""
    used_for: str | None = None
    """The push that it let through."""
