"""The tables of rooms and all that is in them. Whoever changes any of it first locks the room's
row.
"""

from typing import Any

from sqlalchemy import ColumnElement, Index, UniqueConstraint
from sqlmodel import Field, col, select

from forgebot.store.columns import HOLDS_WORK, Row, optional_timestamp, timestamp
from forgebot.store.retention import Expiry


class RoomRow(Row, table=True):
    """A room, open or closed."""

    __tablename__ = "rooms"
    __table_args__ = HOLDS_WORK
    id: str = Field(primary_key=True)
    name: str
    open_name: str | None = Field(unique=True)
    """The name while the room is open, so that it is unique. `open_repo` works alike."""
    open_repo: str | None = Field(default=None, unique=True)
    forge: str | None = None
    repo_id: str | None = None
    repo_name: str | None = None
    is_named: bool = True
    """False while only `room = true` has asked for it."""
    status: str = "active"
    """active, paused or closed."""
    status_at: float = timestamp()
    approvals: bytes = b"[]"
    """The actions that need approval, beside those that the config names."""
    seq: int = 0
    """The number of its latest message."""
    watched_at: float | None = optional_timestamp()
    watched_seq: int = 0
    due_at: float | None = optional_timestamp(index=True)
    """When a claim may have expired."""


class RoomItem(Row):
    """The base of the tables whose rows have an id of their own and are listed by room."""

    id: str = Field(primary_key=True)
    room_id: str = Field(index=True)


class RoomSecretRow(RoomItem, table=True):
    """The digest of a secret with which outside agents join."""

    __tablename__ = "room_secrets"
    digest: str = Field(unique=True)
    label: str
    at: float = timestamp()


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
    """The digest of its connection's key. None once the client has hung up."""
    thread_id: str | None = Field(default=None, index=True)
    run_id: str | None = Field(default=None, index=True)
    brand: str = ""
    model: str = ""
    client: str = ""
    capabilities: bytes = b"[]"
    joined_at: float = timestamp()
    seen_at: float = timestamp()
    listening_until: float | None = optional_timestamp()
    read_seq: int = 0
    mentioned_seq: int = 0
    heard_seq: int = 0
    """The mentions up to here have been in a tool's result."""
    exchanges: int = 0
    """How often it has addressed another agent since a person last wrote."""
    minute: int = 0
    changes: int = 0
    """How many changes it has made in that `minute`."""


class RoomMessageRow(Row, table=True):
    """A message from an agent, from a person, or from the room itself."""

    __tablename__ = "room_messages"
    room_id: str = Field(primary_key=True)
    seq: int = Field(primary_key=True)
    key: str | None = Field(default=None, unique=True)
    """Set for news that may arrive twice, so that it is posted once."""
    kind: str
    """agent, human or system."""
    member_id: str | None
    """Who wrote it, or caused it."""
    author: str
    at: float = timestamp(index=True)
    channel: str = ""
    reply_to: int | None = None
    importance: str = "info"
    mentioned_ids: str = ""
    """The ids of the members that it mentions, separated by spaces."""
    mentioned_names: bytes = b"[]"
    attachments: bytes = b"[]"
    edited: bool = False
    retracted: bool = False
    text: str


class AttachmentRow(RoomItem, table=True):
    """A file that belongs to a message, or is uploaded for one."""

    __tablename__ = "room_attachments"
    seq: int | None = None
    """Its message's number, or None for an upload that no message has taken yet."""
    name: str
    size: int
    at: float = timestamp()
    content: bytes
    """The file itself, not JSON."""


class ClaimRow(RoomItem, table=True):
    """A member's claim on the files that match a pattern."""

    __tablename__ = "room_claims"
    member_id: str
    pattern: str
    exclusive: bool = True
    reason: str = ""
    expires_at: float = timestamp()


class HandoffRow(RoomItem, table=True):
    """A request for files that others hold. It is deleted once they are free or not wanted."""

    __tablename__ = "room_handoffs"
    member_id: str
    pattern: str
    message: str
    claim_ids: str
    """The ids of the claims that are in its way, separated by spaces."""
    at: float = timestamp()


class TaskRow(Row, table=True):
    """A task on the room's board."""

    __tablename__ = "room_tasks"
    __table_args__ = (Index(None, "room_id", "status"),)
    id: str = Field(primary_key=True)
    room_id: str
    seq: int
    """The number of the message that announced it, which gives tasks their order."""
    title: str
    note: str
    status: str
    owner_id: str | None = None
    owner: str | None = None
    blocked_by: str = ""
    """The ids of the tasks that must end first, separated by spaces."""
    updated_at: float = timestamp()


class NoteRow(RoomItem, table=True):
    """A decision, an issue or a verification that a member has recorded."""

    __tablename__ = "room_notes"
    kind: str
    title: str
    detail: str
    author: str
    at: float = timestamp()
    resolved_by: str | None = None
    resolution: str = ""


class ApprovalRow(RoomItem, table=True):
    """A member's request to take an action, and the decision on it."""

    __tablename__ = "room_approvals"
    member_id: str = Field(index=True)
    question_id: str
    action: str
    details: str
    at: float = timestamp()
    status: str = "pending"
    """`pending`, then `approved`, `rejected`, `edited` or `cancelled`."""
    remark: str = ""
    decided_by: str | None = None
    decided_at: float | None = optional_timestamp()
    told_seq: int = 0
    """The message that gave the decision."""
    used_for: str | None = None
    """The push that it let through."""


def _long_closed(before: float) -> ColumnElement[bool]:
    return (col(RoomRow.status) == "closed") & (col(RoomRow.status_at) < before)


def _with_its_room(table: Any) -> Expiry:
    rooms = select(RoomRow.id)
    return Expiry(None, table, lambda at: col(table.room_id).in_(rooms.where(_long_closed(at))))


# An open room keeps its members, tasks and notes.
EXPIRIES = (
    Expiry("room_messages", RoomMessageRow, lambda before: col(RoomMessageRow.at) < before),
    Expiry(None, AttachmentRow, lambda before: col(AttachmentRow.at) < before),
    Expiry(None, ApprovalRow, lambda before: col(ApprovalRow.decided_at) < before),
    *map(_with_its_room, (RoomSecretRow, MemberRow, RoomMessageRow, TaskRow, NoteRow)),
    Expiry("closed_rooms", RoomRow, _long_closed),
)
