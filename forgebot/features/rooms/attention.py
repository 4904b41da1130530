"""Finds what waits for an outside agent, for the hooks that tell it without being asked."""

from typing import Literal

from sqlmodel import col

from forgebot.features.rooms import views
from forgebot.features.rooms.results import brief
from forgebot.features.rooms.room import RoomReader
from forgebot.features.rooms.tables import HandoffRow, MemberRow, RoomMessageRow

Moment = Literal["start", "tool", "end"]
"""A turn's start, the end of a tool call, or a turn's end."""
MOST_SHOWN = 10


def news(reader: RoomReader, me: MemberRow, moment: Moment) -> tuple[list[str], int]:
    """Describe a member's open mentions and hand-offs, and give the last shown mention's number.

    A mention is open until the member has read up to it, or has heard it and written since.
    After a tool call, only those that it has not heard are described.
    """
    if me.status != "here" or reader.row.status != "active":
        return [], 0
    since = me.heard_seq
    if moment != "tool":
        since = max(me.read_seq, min(me.heard_seq, _last_written(reader, me)))
    if moment == "tool" and me.mentioned_seq <= since:
        return [], 0
    mine = col(RoomMessageRow.mentioned_ids).contains(me.id)
    standing = col(RoomMessageRow.retracted).is_(False)
    rows, more = views.after(reader, since, MOST_SHOWN, mine, standing)
    lines = [
        f'{views.speaker(row.kind, row.author)} to you [#{row.seq}]: "{brief(row.text, 300)}"'
        for row in rows
    ]
    lines += ["There are more mentions."] if more else []
    lines += [] if moment == "tool" else _handoffs(reader, me)[:MOST_SHOWN]
    return lines, rows[-1].seq if rows else 0


def _last_written(reader: RoomReader, me: MemberRow) -> int:
    own = RoomMessageRow.member_id == me.id, RoomMessageRow.kind == "agent"
    return max((row.seq for row in views.latest(reader, 1, *own)), default=0)


def _handoffs(reader: RoomReader, me: MemberRow) -> list[str]:
    held = {claim.id for claim in reader.claims() if claim.member_id == me.id}
    return [
        f"{reader.member(row.member_id).name} waits for you to release {brief(row.pattern)}."
        for row in reader.rows(HandoffRow)
        if held.intersection(row.claim_ids.split())
    ]
