"""Sends, corrects and reads a room's messages."""

import re
from collections.abc import Sequence

import msgspec
from sqlmodel import col, select

from forgebot.features.rooms import attachments, steering, views
from forgebot.features.rooms.arguments import EditMessage, ReadMessages, RetractMessage, SendMessage
from forgebot.features.rooms.results import Json, Result, RoomError, brief, listed
from forgebot.features.rooms.room import EVERYONE, OVERSEER, Room, RoomReader
from forgebot.features.rooms.tables import MemberRow, RoomMessageRow

RETRACTED = "[message retracted]"
MOST_INTERRUPTS = 10
ANSWER_SECONDS = 120
MOST_UNMATCHED = 5
_CODE = re.compile(r"`[^`]*`")
_ANY_MENTION = re.compile(r"(?<![\w@/])@\w[\w-]{0,59}(?![\w/-])")
_LOCAL_FOLDER = ".bothread/attachments/"


def mentioned_in(text: str, names: Sequence[str]) -> set[str]:
    """Return the names that a text mentions, case-folded. The longest name that fits wins."""
    if "@" not in text:
        return set()
    return set(_mention_of(names).findall(text.casefold()))


def unmatched(text: str, names: Sequence[str]) -> list[str]:
    """List what reads as a mention in a text, outside code, but is of none of these names."""
    rest = _mention_of([*names, OVERSEER]).sub("", _CODE.sub("", text).casefold())
    return list(dict.fromkeys(_ANY_MENTION.findall(rest)))[:MOST_UNMATCHED]


def _mention_of(names: Sequence[str]) -> re.Pattern[str]:
    folded = sorted((name.casefold() for name in (*names, EVERYONE)), key=len, reverse=True)
    return re.compile(rf"(?<![\w@/])@({'|'.join(map(re.escape, folded))})(?![\w/]|-\w)", re.ASCII)


def addressees(room: Room, text: str, named: Sequence[str] = ()) -> list[MemberRow]:
    """List the members that a text mentions or that `named` names."""
    if "@" not in text and not named:
        return []
    members = room.members()
    names = mentioned_in(text, [member.name for member in members]) | set(map(_folded, named))
    return [member for member in members if names & {member.folded_name, EVERYONE}]


def _folded(name: str) -> str:
    return " ".join(name.strip().removeprefix("@").split()).casefold()


def body(room: Room, text: str) -> str:
    """Clean a member's text, and refuse it if nothing is left."""
    if text := room.plain(text):
        return text
    raise RoomError("bad_input", "The text is blank.", "Write something, and call again.")


def send(room: Room, me: MemberRow, given: SendMessage) -> Result:
    text = body(room, given.text)
    to = [member for member in addressees(room, text, given.mentions) if member is not me]
    earlier = _message(room, given.reply_to_seq) if given.reply_to_seq else None
    named = mentioned_in(text, [OVERSEER]) | set(map(_folded, given.mentions))
    answered = earlier or (None if OVERSEER in named else _just_said(room))
    if to or (answered and answered.kind == "agent" and answered.member_id != me.id):
        room.count_exchange(me)
    message = room.post(
        "agent",
        me.name,
        text,
        me,
        to,
        channel=room.line(given.thread_id).removeprefix("#")
        or (earlier.channel if earlier else ""),
        reply_to=earlier and earlier.seq,
        importance=given.importance,
        attachments=msgspec.json.encode(attachments.take(room, given.attachments)),
    )
    known = {EVERYONE, OVERSEER, me.folded_name, *(member.folded_name for member in to)}
    absent = [room.line(name) for name in given.mentions if _folded(name) not in known]
    summary = f"Sent as #{message.seq}."
    if absent:
        summary += f" Not in the room, and so not told: {listed(absent)}."
    if _LOCAL_FOLDER in text and not given.attachments:
        summary += " The room cannot see your disk: give files as `attachments`."
    told = [{"name": each.name, "listening": views.is_listening(room, each)} for each in to]
    return Result(summary, {"seq": message.seq, "mentioned": told, "absent": absent})


def _just_said(room: Room) -> RoomMessageRow | None:
    """Return a message of the last two minutes, which a new one probably answers.

    Any message wakes those who wait, so agents can answer each other with no mention.
    """
    said = views.latest(room, 1, RoomMessageRow.kind != "system")
    return next((row for row in said if room.now - row.at < ANSWER_SECONDS), None)


def edit(room: Room, me: MemberRow, given: EditMessage) -> Result:
    message = _own(room, me, given.seq)
    message.text, message.edited = body(room, given.text), True
    to = [*_readers(room, message), *addressees(room, message.text)]
    if to := [member for member in to if member is not me]:
        room.count_exchange(me)
        room.tell(f"{me.name} edited message #{message.seq}. Read it again.", me, to)
    room.touch()
    return Result(f"Edited #{message.seq}.", {"message": views.message(message)})


def retract(room: Room, me: MemberRow, given: RetractMessage) -> Result:
    message = _own(room, me, given.seq)
    message.text, message.retracted, message.attachments = RETRACTED, True, b"[]"
    attachments.erase(room, message.seq)
    if to := _readers(room, message):
        room.tell(f"{me.name} retracted message #{message.seq}. Disregard it.", me, to)
    room.touch()
    return Result(f"Retracted #{message.seq}.", {"message": views.message(message)})


def _readers(room: Room, message: RoomMessageRow) -> list[MemberRow]:
    """List the members that a message mentioned and that may have acted on it already."""
    mentioned = (each for each in room.members() if each.id in message.mentioned_ids)
    return [each for each in mentioned if each.thread_id or each.heard_seq >= message.seq]


def _message(room: Room, seq: int) -> RoomMessageRow:
    if message := room.db.get(RoomMessageRow, (room.id, seq)):
        return message
    raise RoomError("not_found", f"There is no message #{seq}.", "Find it with read_messages.")


def _own(room: Room, me: MemberRow, seq: int) -> RoomMessageRow:
    message = _message(room, seq)
    if message.kind != "agent" or message.member_id != me.id:
        advice = f"Answer it with send_message, and replyToSeq {seq}."
        raise RoomError("not_yours", f"Message #{seq} is from {message.author}.", advice)
    if message.retracted:
        raise RoomError("retracted", f"Message #{seq} is retracted.", "Send a new message.")
    return message


def read(room: Room, me: MemberRow, given: ReadMessages) -> Result:
    since = None if given.since is msgspec.UNSET else given.since
    filters = [col(RoomMessageRow.mentioned_ids).contains(me.id)] if given.mentions_me else []
    if channel := room.line(given.thread_id).removeprefix("#"):
        filters.append(col(RoomMessageRow.channel) == channel)
    is_whole = not filters
    if given.unread_only:
        since = max(since or 0, me.read_seq)
        filters.append(views.not_by(me))
    if since is None:
        rows, more = views.latest(room, given.limit, *filters), False
        since = rows[0].seq - 1 if rows else room.row.seq
    else:
        rows, more = views.after(room, since, given.limit, *filters)
    reached = rows[-1].seq if more else room.row.seq
    if is_whole:
        mark_read(me, since, reached)
    return page(room.row.status, [views.message(row, me.id) for row in rows], reached, more)


def mark_read(me: MemberRow, since: int, reached: int) -> None:
    """Move a member's cursor to `reached`, unless that would pass a message that was skipped."""
    if since <= me.read_seq < reached:
        me.read_seq = reached


def page(status: str, found: list[Json], reached: int, more: bool) -> Result:
    """Build a tool's result from one page of messages."""
    lines = [*map(views.message_line, found)] or ["No new messages."]
    if status != "active":
        lines.insert(0, f"The room is {status}.")
    data = {"status": status, "messages": found, "latestSeq": reached, "hasMore": more}
    advice = f"There are more: call again with since {reached}." if more else ""
    return Result("\n".join(lines), data, "Call leave_session." if status == "closed" else advice)


def add_interrupts(room: Room, me: MemberRow, result: Result) -> None:
    """Put the mentions that a member has not seen yet at the head of a tool's result."""
    if me.mentioned_seq <= me.heard_seq:
        return
    mine = col(RoomMessageRow.mentioned_ids).contains(me.id)
    standing = col(RoomMessageRow.retracted).is_(False)
    rows, more = views.after(room, me.heard_seq, MOST_INTERRUPTS, mine, standing)
    me.heard_seq = rows[-1].seq if more else me.mentioned_seq
    if not more:
        steering.caught_up(room.tx, me)
    lines = [
        f"📣 INTERRUPT — {views.speaker(row.kind, row.author)} @mentioned you [#{row.seq}]: "
        f'"{brief(row.text, 300)}"'
        for row in rows
    ]
    result.summary = "\n".join([*lines, result.summary])
    if rows:
        result.data["interrupts"] = [views.message(row, me.id) for row in rows]


def channels(reader: RoomReader) -> list[str]:
    """List the channels that recent messages were in."""
    own = RoomMessageRow.room_id == reader.id, RoomMessageRow.seq > reader.row.seq - 2000
    names = select(RoomMessageRow.channel).where(*own, RoomMessageRow.channel != "").distinct()
    return sorted(reader.db.exec(names.limit(100)))
