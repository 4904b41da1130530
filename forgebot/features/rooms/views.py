"""Rows as agents and the overseer see them, and the queries for messages."""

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
    scene: RoomReader, since: int, most: int, *filters: Any
) -> tuple[Sequence[RoomMessageRow], bool]:
    """The first few, and whether there are more."""
    later = select(RoomMessageRow).where(RoomMessageRow.room_id == scene.id, *filters)
    later = later.where(RoomMessageRow.seq > since).order_by(col(RoomMessageRow.seq))
    rows = scene.db.exec(later.limit(most + 1)).all()
    return rows[:most], len(rows) > most


def latest(scene: RoomReader, most: int, *filters: Any) -> Sequence[RoomMessageRow]:
    own = select(RoomMessageRow).where(RoomMessageRow.room_id == scene.id, *filters)
    return scene.db.exec(own.order_by(col(RoomMessageRow.seq).desc()).limit(most)).all()[::-1]


def not_by(member: MemberRow) -> ColumnElement[bool]:
    return col(RoomMessageRow.member_id).is_distinct_from(member.id)


def message(row: RoomMessageRow, reader_id: str | None = None) -> Json:
    """What is unset is left out, since a model pays for every word."""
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
    """Agents choose their own names, and none may read as a person's."""
    return f"agent {author}" if kind == "agent" else author


def message_line(shown: Json) -> str:
    who = speaker(shown["kind"], shown["author"])
    channel = f" in {brief(shown['threadId'])}" if "threadId" in shown else ""
    marks = " → YOU" * ("mentionsMe" in shown) + " (edited)" * ("edited" in shown)
    return f"#{shown['seq']} {who}{channel}{marks}: {brief(shown['text'])}"


def is_listening(scene: RoomReader, row: MemberRow) -> bool:
    return (row.listening_until or 0) > scene.now


def is_quiet(scene: RoomReader, row: MemberRow) -> bool:
    """A run is known to be alive, even if it calls no tool."""
    return not row.thread_id and (not row.key_digest or scene.now - row.seen_at > QUIET_SECONDS)


def member(scene: RoomReader, row: MemberRow) -> Json:
    activity = "quiet" if is_quiet(scene, row) else "active"
    return {
        "id": row.id,
        "name": row.name,
        "brand": row.brand,
        "model": row.model,
        "client": row.client,
        "capabilities": msgspec.json.decode(row.capabilities),
        "run": row.run_id,
        "status": "listening" if is_listening(scene, row) else activity,
        "muted": row.muted,
        "seenAt": round(row.seen_at),
    }


def claim(scene: RoomReader, row: ClaimRow) -> Json:
    holder = scene.member(row.member_id)
    return {
        "id": row.id,
        "path": row.pattern,
        "holder": holder.name,
        "exclusive": row.exclusive,
        "reason": row.reason,
        "expiresInSeconds": round(row.expires_at - scene.lease_time),
        "stale": is_quiet(scene, holder),
    }


def overseer(scene: RoomReader) -> Json:
    at = scene.row.watched_at
    return {
        "watching": at is not None and scene.now - at < WATCHING_SECONDS,
        "lastSeenSecondsAgo": None if at is None else round(scene.now - at),
        "messagesBehind": scene.row.seq - scene.row.watched_seq,
    }
