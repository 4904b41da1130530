"""Stores the files that come with messages in the database, where every gateway sees them."""

import base64
import re
from collections.abc import Callable, Sequence

from sqlmodel import col, delete, func, select
from starlette.responses import Response

from forgebot.features.rooms.arguments import Attachment
from forgebot.features.rooms.results import Json, Result, RoomError
from forgebot.features.rooms.room import Room, new_id
from forgebot.features.rooms.tables import AttachmentRow, MemberRow
from forgebot.http.bodies import MIB

LARGEST, MOST_BYTES_IN_A_ROOM, MOST_IN_A_ROOM = 5 * MIB, 250 * MIB, 5000
URI = "bothread://room/attachments/"
# No SVG, which can hold a script.
_IMAGES = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg", "gif": "gif", "webp": "webp"}


def store(room: Room, name: str, content: bytes) -> AttachmentRow:
    """Keep a file with its secrets masked, within the room's limits."""
    name = re.split(r"[/\\]", room.line(name))[-1][-200:]
    if not (name and 0 < len(content) <= LARGEST):
        problem = f"An attachment takes a name, and 1 byte to {LARGEST // MIB} MiB."
        raise RoomError("bad_attachment", problem, "Name it, or send a smaller part of it.")
    totals = select(func.count(), func.coalesce(func.sum(AttachmentRow.size), 0))
    count, size = room.db.exec(totals.where(AttachmentRow.room_id == room.id)).one()
    if count >= MOST_IN_A_ROOM or size + len(content) > MOST_BYTES_IN_A_ROOM:
        advice = "Retract messages whose files are no longer needed, or send it without."
        raise RoomError("too_many", "The room has no space for more attachments.", advice)
    # Logs hold secrets. Any other bytes come through as they were.
    text = room.gateway.mask(content.decode(errors="surrogateescape"))
    content = text.encode(errors="surrogateescape")
    row = AttachmentRow(
        id=new_id("att"),
        room_id=room.id,
        name=name,
        size=len(content),
        at=room.now,
        content=content,
    )
    room.tx.add(row)
    return row


def take(room: Room, given: Sequence[Attachment]) -> list[Json]:
    """Attach new files and earlier uploads to the message that is posted next."""
    rows = []
    for each in given:
        if each.id:
            row = room.find(AttachmentRow, each.id, "upload")
        else:
            row = store(room, each.name, _content(each))
        if row.seq is not None:
            problem = f"{row.id} belongs to message #{row.seq}."
            raise RoomError("bad_attachment", problem, "Refer to that message instead.")
        row.seq = room.row.seq + 1
        rows.append(row)
    return [{"id": r.id, "name": r.name, "size": r.size, "uri": f"{URI}{r.id}"} for r in rows]


def _content(given: Attachment) -> bytes:
    try:
        return given.text.encode() or base64.b64decode("".join(given.base64.split()), validate=True)
    except ValueError:
        advice = "Encode the file as base64, or give it as text."
        raise RoomError("bad_attachment", "That is not base64.", advice) from None


def erase(room: Room, seq: int) -> None:
    own = col(AttachmentRow.room_id) == room.id, col(AttachmentRow.seq) == seq
    room.tx.exec(delete(AttachmentRow).where(*own))


def image_type(name: str) -> str | None:
    kind = _IMAGES.get(name.rpartition(".")[2].lower())
    return kind and f"image/{kind}"


def response(row: AttachmentRow) -> Response:
    """Serve an attachment as an image if it is a safe kind, and else as a download."""
    if kind := image_type(row.name):
        return Response(row.content, media_type=kind)
    name = re.sub(r"[^\w.-]+", "_", row.name, flags=re.ASCII)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(row.content, headers=headers, media_type="application/octet-stream")


def fetcher(name: str) -> Callable[[Room, MemberRow, object], Result]:
    """Make a tool that returns an attachment as MCP does: as `text`, or as a `blob` in base64."""

    def fetch(room: Room, *_: object) -> Result:
        row = room.find(AttachmentRow, name, "attachment")
        try:
            file = {"mimeType": "text/plain", "text": row.content.decode()}
        except UnicodeDecodeError:
            kind = image_type(row.name) or "application/octet-stream"
            file = {"mimeType": kind, "blob": base64.b64encode(row.content).decode()}
        return Result(row.name, file)

    return fetch
