"""Reports the whole of a room at one moment."""

from collections.abc import Iterable, Iterator

from sqlmodel import func, select

from forgebot.features.rooms import approvals, claims, messages, notes, tasks, views
from forgebot.features.rooms.arguments import Arguments, GetRoomState
from forgebot.features.rooms.results import Json, Result, brief, listed
from forgebot.features.rooms.room import Room, RoomReader
from forgebot.features.rooms.tables import ApprovalRow, MemberRow, RoomMessageRow, RoomRow

MESSAGES = 15
MOST_SHOWN = 50
"""How many tasks and notes an agent's summary lists. The MCP resources have them all."""


def heading(row: RoomRow) -> Json:
    repo = f"{row.forge}:{row.repo_name}" if row.forge else None
    return {"id": row.id, "name": row.name, "repo": repo, "status": row.status}


def whole(reader: RoomReader) -> Json:
    """Report everything in a room except its messages."""
    members, held = reader.members(), reader.claims()
    pending = sorted(reader.rows(ApprovalRow, status="pending"), key=lambda row: row.at)
    return {
        "room": heading(reader.row),
        "status": reader.row.status,
        "requireApprovalFor": reader.needs_approval,
        "overseer": views.overseer(reader),
        "participants": [views.member(reader, row) for row in members],
        "claims": [views.claim(reader, row) for row in held],
        "handoffs": claims.handoffs(reader, held),
        "tasks": tasks.board(reader),
        "notes": notes.listing(reader),
        "approvals": [approvals.shown(reader, row) for row in pending],
        "channels": messages.channels(reader),
        "latestSeq": reader.row.seq,
    }


def state(room: Room, me: MemberRow, given: GetRoomState) -> Result:
    """Carry out `get_room_state`."""
    data = whole(room)
    recent = views.latest(room, MESSAGES, RoomMessageRow.seq > given.since)
    own = RoomMessageRow.room_id == room.id, RoomMessageRow.seq > me.read_seq, views.not_by(me)
    unread = room.db.exec(select(func.count()).where(*own)).one()
    data["you"] = {"name": me.name, "muted": me.muted, "unread": unread}
    data["messages"] = [views.message(row, me.id) for row in recent]
    for kind in ("tasks", "notes"):
        data[f"{kind}LeftOut"] = max(len(data[kind]) - MOST_SHOWN, 0)
        data[kind] = data[kind][:MOST_SHOWN]
    advice = {"paused": "Change nothing. Call wait_for_update.", "closed": "Call leave_session."}
    return Result("\n".join(_lines(data)), data, advice.get(room.row.status, ""))


def board(room: Room, me: MemberRow, _: Arguments) -> Result:
    found = tasks.board(room)
    summary = "\n".join(_part("Tasks", map(tasks.line, found))) or "No tasks."
    return Result(summary, {"tasks": found})


def open_notes(room: Room, me: MemberRow, _: Arguments) -> Result:
    found = notes.listing(room)
    summary = "\n".join(_part("Notes", map(notes.line, found))) or "No notes."
    return Result(summary, {"notes": found})


def _lines(data: Json) -> Iterator[str]:
    you = data["you"]
    muted = ", and muted" if you["muted"] else ""
    yield f"Room {data['room']['name']} is {data['status']}. You are {you['name']}{muted}."
    yield _watching(data["overseer"])
    if needed := data["requireApprovalFor"]:
        yield f"Approval is needed for: {', '.join(needed)}."
    own = [each["path"] for each in data["claims"] if each["holder"] == you["name"]]
    yield f"You hold: {listed(own, 20) or 'nothing'}"
    yield f"Members: {listed([each['name'] for each in data['participants']], 20)}"
    others = [each for each in data["claims"] if each["holder"] != you["name"]]
    yield from _part("Claimed by others", map(_claim_line, others[:MOST_SHOWN]))
    waits = (
        f"{h['id']}: {h['from']} asks {h['to']} for {brief(h['path'])}" for h in data["handoffs"]
    )
    yield from _part("Hand-offs", waits)
    yield from _part("Tasks", map(tasks.line, data["tasks"]))
    yield from _part("Notes", map(notes.line, data["notes"]))
    asked = (f"{a['approvalId']}: {a['member']}, {a['action']}" for a in data["approvals"])
    yield from _part("Pending approvals", asked)
    yield from _part(
        f"Messages ({you['unread']} unread)", map(views.message_line, data["messages"])
    )


def _claim_line(shown: Json) -> str:
    return f"{brief(shown['path'])}: {shown['holder']}{'' if shown['exclusive'] else ' (shared)'}"


def _part(title: str, items: Iterable[str]) -> list[str]:
    lines = [f"- {item}" for item in items]
    return [f"{title}:", *lines] if lines else []


def _watching(overseer: Json) -> str:
    if overseer["watching"]:
        return "A person is watching the room now."
    if overseer["lastSeenSecondsAgo"] is None:
        return "No person has opened the room yet."
    return f"No person is watching. The last is {overseer['messagesBehind']} messages behind."
