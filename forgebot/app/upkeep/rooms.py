"""What retention takes from rooms. An open one keeps its members, tasks and notes."""

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, delete, select

from forgebot.store.room_tables import (
    ApprovalRow,
    AttachmentRow,
    MemberRow,
    NoteRow,
    RoomMessageRow,
    RoomRow,
    RoomSecretRow,
    TaskRow,
)


def old_messages(before: float) -> ColumnElement[bool]:
    return col(RoomMessageRow.at) < before


def long_closed(before: float) -> ColumnElement[bool]:
    return (col(RoomRow.status) == "closed") & (col(RoomRow.status_at) < before)


def forget(tx: Session, before: float) -> tuple[int, int]:
    """How many messages and rooms went."""
    messages = tx.exec(delete(RoomMessageRow).where(old_messages(before))).rowcount
    tx.exec(delete(AttachmentRow).where(col(AttachmentRow.at) < before))
    tx.exec(delete(ApprovalRow).where(col(ApprovalRow.decided_at) < before))
    gone = select(RoomRow.id).where(long_closed(before))
    for table in (RoomSecretRow, MemberRow, RoomMessageRow, TaskRow, NoteRow):
        tx.exec(delete(table).where(col(table.room_id).in_(gone)))
    return messages, tx.exec(delete(RoomRow).where(long_closed(before))).rowcount
