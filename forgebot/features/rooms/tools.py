"""Lists a room's twenty tools: what each takes, when it is allowed, and what carries it out."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import msgspec

from forgebot.features.rooms import (
    approvals,
    claims,
    membership,
    messages,
    notes,
    snapshot,
    tasks,
    waiting,
)
from forgebot.features.rooms import arguments as a
from forgebot.features.rooms.results import Json, Result, RoomError, brief
from forgebot.features.rooms.room import Room
from forgebot.features.rooms.tables import MemberRow

MOST_CHANGES_A_MINUTE = 600
Kind = Literal[
    "peek",  # a resource, whose reader may be no model, so that it uses up no interrupt
    "look",
    "undo",  # gives something up, which is always allowed
    "act",  # not in a paused or closed room
    "speak",  # nor by a muted member
]


@dataclass(frozen=True)
class Tool:
    """One tool: its arguments, its implementation, and the kind that says when it is allowed."""

    takes: type[a.Arguments]
    carry_out: Callable[[Room, MemberRow, Any], Result]
    kind: Kind

    @property
    def description(self) -> str:
        return " ".join(inspect.cleandoc(self.takes.__doc__ or "").split())


def _joined(room: Room, me: MemberRow, given: a.JoinSession) -> Result:
    result = snapshot.state(room, me, a.GetRoomState())
    if not me.model:
        result.summary += "\nYou named no model. Call join_session again with it, if you know it."
    return result


TOOLS = {
    "join_session": Tool(a.JoinSession, _joined, "look"),
    "get_room_state": Tool(a.GetRoomState, snapshot.state, "look"),
    "send_message": Tool(a.SendMessage, messages.send, "speak"),
    "edit_message": Tool(a.EditMessage, messages.edit, "speak"),
    "retract_message": Tool(a.RetractMessage, messages.retract, "undo"),
    "read_messages": Tool(a.ReadMessages, messages.read, "look"),
    "wait_for_update": Tool(a.WaitForUpdate, waiting.look, "look"),
    "claim_files": Tool(a.ClaimFiles, claims.claim, "act"),
    "check_files": Tool(a.CheckFiles, claims.check, "look"),
    "release_files": Tool(a.ReleaseFiles, claims.release, "undo"),
    "renew_files": Tool(a.RenewFiles, claims.renew, "act"),
    "request_handoff": Tool(a.RequestHandoff, claims.request_handoff, "speak"),
    "cancel_handoff": Tool(a.CancelHandoff, claims.cancel_handoff, "undo"),
    "request_approval": Tool(a.RequestApproval, approvals.request, "act"),
    "create_task": Tool(a.CreateTask, tasks.create, "speak"),
    "update_task": Tool(a.UpdateTask, tasks.update, "act"),
    "claim_next_task": Tool(a.ClaimNextTask, tasks.claim_next, "act"),
    "record_note": Tool(a.RecordNote, notes.record, "speak"),
    "resolve_note": Tool(a.ResolveNote, notes.resolve, "speak"),
    "leave_session": Tool(a.LeaveSession, membership.leave, "undo"),
}
APPROVAL_AGAIN = Tool(a.RequestApproval, approvals.request, "look")


def parse(name: str, given: Json) -> tuple[Tool, a.Arguments]:
    """Find a tool and check its arguments, or raise a `RoomError` that says what it takes."""
    if not (tool := TOOLS.get(name)):
        problem = f'No tool is called "{brief(name)}".'
        raise RoomError("unknown_tool", problem, f"Use one of: {', '.join(TOOLS)}.")
    # Models write null for "not given", and Gemini CLI adds an argument of its own to each tool.
    given = {k: v for k, v in given.items() if v is not None and k != "wait_for_previous"}
    try:
        return tool, msgspec.convert(given, tool.takes, strict=False)
    except (ValueError, RecursionError) as error:
        problem = f"{brief(str(error), 300)}."
        if "length <=" in problem:
            advice = "Shorten or split it. Long text can go in a message's attachments."
            raise RoomError("too_long", problem, advice) from None
        advice = f"Call {name} again. It takes: {', '.join(schema(name)['properties'])}."
        raise RoomError("bad_input", problem, advice) from None


@cache
def schema(name: str) -> Json:
    """Build a tool's JSON schema without references, which some models' APIs refuse."""
    whole = msgspec.json.schema(TOOLS[name].takes)

    def inlined(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if reference := node.get("$ref"):
            node = dict(whole["$defs"][reference.rpartition("/")[2]])
            del node["title"]
        typed = {"type": "string"} if "enum" in node else {}
        return typed | {
            key: inlined(value)
            for key, value in node.items()
            if not (key in ("default", "required") and value in ("", []))
        }

    found: Json = inlined(whole)
    del found["description"]
    return found


def need_active(room: Room) -> None:
    if room.row.status == "closed":
        raise RoomError("closed", "The room is closed.", "Call leave_session.")
    if room.row.status == "paused":
        advice = "Change nothing. Call wait_for_update until it is resumed."
        raise RoomError("paused", "The room is paused.", advice)


def admit(room: Room, me: MemberRow, kind: Kind) -> None:
    """Refuse a kind of tool that the room's state, a mute or the rate limit forbids now."""
    if kind in ("act", "speak"):
        need_active(room)
        if kind == "speak" and me.muted:
            advice = "Go on without writing to the room. wait_for_update tells you when that ends."
            raise RoomError("muted", "The overseer has muted you.", advice)
        minute = int(room.now // 60)
        me.changes, me.minute = (me.changes + 1 if me.minute == minute else 1), minute
        if me.changes > MOST_CHANGES_A_MINUTE:
            problem = f"A member makes at most {MOST_CHANGES_A_MINUTE} changes a minute."
            raise RoomError("too_fast", problem, "Wait a minute, with wait_for_update.")
    # Not at every call, so that a mere look seldom costs a write to the disk.
    if room.now - me.seen_at > 10:
        me.seen_at = room.now
