"""Keeps a room's notes: decisions, issues and verifications, which outlast the messages."""

from sqlmodel import col, select

from forgebot.features.rooms.arguments import RecordNote, ResolveNote
from forgebot.features.rooms.messages import body
from forgebot.features.rooms.results import Json, Result, RoomError, brief
from forgebot.features.rooms.room import Room, RoomReader, new_id
from forgebot.features.rooms.tables import MemberRow, NoteRow

MOST_OPEN = 500


def listing(reader: RoomReader, *, resolved: bool = False, most: int = MOST_OPEN) -> list[Json]:
    """List the open notes, or the resolved ones, the latest first."""
    by = col(NoteRow.resolved_by)
    own = select(NoteRow).where(NoteRow.room_id == reader.id)
    own = own.where(by.is_not(None) if resolved else by.is_(None))
    return list(map(_shown, reader.db.exec(own.order_by(col(NoteRow.at).desc()).limit(most))))


def _shown(row: NoteRow) -> Json:
    shown = {"id": row.id, "kind": row.kind, "title": row.title, "detail": row.detail}
    shown |= {"author": row.author, "status": "resolved" if row.resolved_by else "open"}
    if row.resolved_by:
        shown |= {"resolvedBy": row.resolved_by, "resolution": row.resolution}
    return shown


def line(shown: Json) -> str:
    return f"{shown['id']} ({shown['kind']}, {shown['author']}): {brief(shown['title'], 200)}"


def record(room: Room, me: MemberRow, given: RecordNote) -> Result:
    if len(listing(room)) >= MOST_OPEN:
        problem = f"The room has {MOST_OPEN} open notes."
        raise RoomError("too_many", problem, "Close old ones with resolve_note.")
    row = NoteRow(
        id=new_id("note"),
        room_id=room.id,
        kind=given.kind,
        title=room.line(body(room, given.title)),
        detail=room.plain(given.detail),
        author=me.name,
        at=room.now,
    )
    room.tx.add(row)
    room.tell(f"{me.name} recorded the {row.kind} {row.id}: {row.title}", me)
    return Result(f"Recorded {row.id}.", {"note": _shown(row)})


def resolve(room: Room, me: MemberRow, given: ResolveNote) -> Result:
    row = room.find(NoteRow, given.note_id, "note")
    if row.resolved_by:
        problem = f"{row.resolved_by} has already resolved {row.id}."
        raise RoomError("resolved", problem, "Call record_note if there is more to say.")
    row.resolved_by, row.resolution = me.name, room.plain(given.resolution)
    room.tell(f"{me.name} resolved {row.id}: {row.title}", me)
    return Result(f"Resolved {row.id}.", {"note": _shown(row)})
