"""Reports a room's rows as agents and the overseer see them, and queries its messages."""

from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import ColumnElement
from sqlmodel import col, select

from forgebot.features.rooms.results import Json, brief
from forgebot.features.rooms.room import RoomReader
from forgebot.features.rooms.tables import ClaimRow, MemberRow, RoomMessageRow

QUIET_SECONDS = 600
WATCHING_SECONDS = 20


def after(
    reader: RoomReader, since: int, most: int, *filters: Any
) -> tuple[Sequence[RoomMessageRow], bool]:
    """Return the first `most` messages after number `since`, and whether there are more."""
    later = select(RoomMessageRow).where(RoomMessageRow.room_id == reader.id, *filters)
    later = later.where(RoomMessageRow.seq > since).order_by(col(RoomMessageRow.seq))
    rows = reader.db.exec(later.limit(most + 1)).all()
    return rows[:most], len(rows) > most


def latest(reader: RoomReader, most: int, *filters: Any) -> Sequence[RoomMessageRow]:
    """Return the last `most` messages, oldest first."""
    own = select(RoomMessageRow).where(RoomMessageRow.room_id == reader.id, *filters)
    return reader.db.exec(own.order_by(col(RoomMessageRow.seq).desc()).limit(most)).all()[::-1]


def not_by(member: MemberRow) -> ColumnElement[bool]:
    return col(RoomMessageRow.member_id).is_distinct_from(member.id)


def message(row: RoomMessageRow, reader_id: str | None = None) -> Json:
    """Report a message. What is unset is left out, since a model pays for every word."""
    optional = {
        "threadId": row.channel,
        "replyToSeq": row.reply_to,
        "mentions": msgspec.json.decode(row.mentioned_names),
        "mentionsMe": reader_id is not None and reader_id in row.mentioned_ids,
        "attachments": msgspec.json.decode(row.attachments),
        "edited": row.edited,
        "retracted": row.retracted,
    }
    always = {"seq": row.seq, "kind": row.kind, "author": row.author, "at": round(row.at)}
    given = {key: value for key, value in optional.items() if value}
    return {**always, "importance": row.importance, "text": row.text, **given}


def speaker(kind: str, author: str) -> str:
    """Name a message's author. Agents choose their own names, and none may read as a person's."""
    return f"agent {author}" if kind == "agent" else author


def message_line(shown: Json) -> str:
    who = speaker(shown["kind"], shown["author"])
    channel = f" in {brief(shown['threadId'])}" if "threadId" in shown else ""
    marks = " → YOU" * ("mentionsMe" in shown) + " (edited)" * ("edited" in shown)
    return f"#{shown['seq']} {who}{channel}{marks}: {brief(shown['text'])}"


def is_listening(reader: RoomReader, row: MemberRow) -> bool:
    return (row.listening_until or 0) > reader.now


def is_quiet(reader: RoomReader, row: MemberRow) -> bool:
    """Tell whether an outside agent seems gone. A run is known to be alive, even if silent."""
    return not row.thread_id and (not row.key_digest or reader.now - row.seen_at > QUIET_SECONDS)


def member(reader: RoomReader, row: MemberRow) -> Json:
    activity = "quiet" if is_quiet(reader, row) else "active"
    activity = "listening" if is_listening(reader, row) else activity
    return {
        "id": row.id,
        "name": row.name,
        "brand": row.brand,
        "model": row.model,
        "client": row.client,
        "capabilities": msgspec.json.decode(row.capabilities),
        "run": row.run_id,
        "status": "closed" if reader.row.status == "closed" else activity,
        "muted": row.muted,
        "seenAt": round(row.seen_at),
    }


def claim(reader: RoomReader, row: ClaimRow) -> Json:
    holder = reader.member(row.member_id)
    return {
        "id": row.id,
        "path": row.pattern,
        "holder": holder.name,
        "exclusive": row.exclusive,
        "reason": row.reason,
        "expiresInSeconds": round(row.expires_at - reader.lease_time),
        "stale": is_quiet(reader, holder),
    }


def overseer(reader: RoomReader) -> Json:
    """Report whether a person is watching the room, and how far behind they are."""
    at = reader.row.watched_at
    return {
        "watching": at is not None and reader.now - at < WATCHING_SECONDS,
        "lastSeenSecondsAgo": None if at is None else round(reader.now - at),
        "messagesBehind": reader.row.seq - reader.row.watched_seq,
    }
