"""Says what is removed from rooms. An open room keeps its members, tasks and notes."""

from typing import Any

from sqlalchemy import ColumnElement
from sqlmodel import col, select

from forgebot.features.rooms.tables import (
    ApprovalRow,
    AttachmentRow,
    MemberRow,
    NoteRow,
    RoomMessageRow,
    RoomRow,
    RoomSecretRow,
    TaskRow,
)
from forgebot.store.retention import Expiry


def _long_closed(before: float) -> ColumnElement[bool]:
    return (col(RoomRow.status) == "closed") & (col(RoomRow.status_at) < before)


def _with_its_room(table: Any) -> Expiry:
    rooms = select(RoomRow.id)
    return Expiry(None, table, lambda at: col(table.room_id).in_(rooms.where(_long_closed(at))))


EXPIRIES = (
    Expiry("room_messages", RoomMessageRow, lambda before: col(RoomMessageRow.at) < before),
    Expiry(None, AttachmentRow, lambda before: col(AttachmentRow.at) < before),
    Expiry(None, ApprovalRow, lambda before: col(ApprovalRow.decided_at) < before),
    *map(_with_its_room, (RoomSecretRow, MemberRow, RoomMessageRow, TaskRow, NoteRow)),
    Expiry("closed_rooms", RoomRow, _long_closed),
)
