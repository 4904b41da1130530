"""Puts a member's request to take an action to people as a question, and applies their decision."""

import re

import msgspec
from msgspec import UNSET

from forgebot.errors import Refusal
from forgebot.features.rooms import globs, steering
from forgebot.features.rooms.arguments import LONGEST_TEXT, RequestApproval
from forgebot.features.rooms.results import Json, Result, RoomError, brief, listed
from forgebot.features.rooms.room import Room, RoomReader, new_id
from forgebot.features.rooms.tables import ApprovalRow, MemberRow
from forgebot.runs import inbox
from forgebot.services.questions import service
from forgebot.services.questions.askers import Asker
from forgebot.services.questions.tables import QuestionRow
from forgebot.spans import DAY
from forgebot.store.tables import RunRow

ASKER_PREFIX = "room:"
MOST_PENDING = 10
LONGEST_QUOTED = 4000
VALID_SECONDS = DAY
_SCOPE = re.compile(r"The push may change only `(\[[^`]+\])`\.\n")
_OUTCOMES = {"Approve": "approved", "Reject": "rejected", "Edit": "edited"}
_NEXT = {
    "pending": "Do not act yet. Call request_approval with this approvalId, or do other work.",
    "approved": "Go ahead.",
    "rejected": "Do not take this action.",
    "edited": "Follow the instruction instead. If that needs approval too, ask again.",
    "cancelled": "Do not take this action. Ask again if you still need to.",
}


def shown(reader: RoomReader, row: ApprovalRow) -> Json:
    """Report an approval as agents and the overseer see it."""
    return {
        "approvalId": row.id,
        "status": row.status,
        "member": reader.member(row.member_id).name,
        "action": row.action,
        "details": row.details,
        "question": row.question_id,
        "decidedBy": row.decided_by,
        "instruction" if row.status == "edited" else "remark": row.remark,
    }


def request(room: Room, me: MemberRow, given: RequestApproval) -> Result:
    """Carry out `request_approval`: ask anew, or report on an earlier request."""
    if given.approval_id:
        row = room.find(ApprovalRow, given.approval_id, "approval")
        if row.member_id != me.id:
            problem = f"{row.id} is the request of {room.member(row.member_id).name}."
            raise RoomError("not_yours", problem, "Make your own, with action and details.")
    else:
        row = _ask(room, me, given)
    advice = _next_step(room, row)
    if row.status == "pending" and me.thread_id:
        advice += " If you end your turn, the decision wakes you."
    return Result(_outcome(row), shown(room, row), advice)


def _next_step(room: Room, row: ApprovalRow) -> str:
    """Tell the member that asked what to do, now that its request stands as it does."""
    if row.status == "edited" and not row.remark:
        return "Do not take this action as it is. They gave no instruction, so ask what to change."
    if row.status == "approved" and room.row.status == "paused":
        return "The room is paused, so call wait_for_update, and go ahead once it is resumed."
    return _NEXT[row.status]


def _outcome(row: ApprovalRow) -> str:
    by = f" by {row.decided_by}" if row.decided_by else ""
    remark = f" They say: {brief(row.remark, LONGEST_QUOTED)}" if row.remark else ""
    if len(row.remark) > LONGEST_QUOTED:
        remark += " (This is cut. request_approval with this approvalId gives all of it.)"
    return f"The request for {row.action} ({row.id}) is {row.status}{by}.{remark}"


def _ask(room: Room, me: MemberRow, given: RequestApproval) -> ApprovalRow:
    """Open an approval and its question, or return the same one if it is still pending."""
    if given.action is UNSET or not (details := room.plain(given.details)):
        problem = "A new request takes action and details."
        raise RoomError("bad_input", problem, "Give both, or the approvalId of an earlier one.")
    files = [globs.tidy(room.plain(each)) for each in given.files]
    if given.action == "git_push" and me.run_id:
        details = f"{_scope_line(files)}\n\n{details}"
    elif files:
        details += f"\n\nFiles: {listed(files, 64)}"
    pending = room.rows(ApprovalRow, member_id=me.id, status="pending")
    for row in pending:
        if (row.action, row.details) == (given.action, details):
            return row
    if len(pending) >= MOST_PENDING:
        problem = f"You already wait for {MOST_PENDING} approvals."
        raise RoomError("too_many", problem, "Call wait_for_update until some are decided.")
    approval_id = new_id("appr")
    resume_point = inbox.resume_point_of(room.db.get_one(RunRow, me.run_id)) if me.run_id else None
    try:
        question, _ = service.ask(
            room.gateway,
            room.tx,
            Asker(f"{ASKER_PREFIX}{room.id}:{approval_id}", pauses_agent=True),
            f"{me.name}, in room {room.row.name}, asks to approve: {given.action}\n{details}\n\n"
            "With Edit, say in a remark what to do instead.",
            list(_OUTCOMES),
            thread_id=me.thread_id,
            run_id=me.run_id,
            place=resume_point.place if resume_point else None,
            takes_any_text=False,
            channels=resume_point.options.channels if resume_point else None,
        )
    except Refusal as error:
        advice = "Call wait_for_update until some are answered."
        raise RoomError("too_many", str(error), advice) from None
    row = ApprovalRow(
        id=approval_id,
        room_id=room.id,
        member_id=me.id,
        question_id=question.id,
        action=given.action,
        details=details,
        at=room.now,
    )
    room.tx.add(row)
    room.tell(f"{me.name} asks to approve {row.action} ({row.id}): {brief(details)}", me)
    return row


def _scope_line(files: list[str]) -> str:
    """Say which files a push may change.

    The line comes first, where the agent's own text can neither hide it nor pass for it.
    """
    if not files:
        return "No files are named, so the push may change any."
    named = msgspec.json.encode(files).decode().replace("`", "\\u0060")
    if len(named) > LONGEST_TEXT:
        problem = f"The files take more than {LONGEST_TEXT:,} characters."
        raise RoomError("too_long", problem, "Name folders or globs instead.")
    return f"The push may change only `{named}`."


def scope(row: ApprovalRow) -> list[str]:
    """Read the patterns that a push is held to from what the person was shown. Empty means all."""
    found = _SCOPE.match(row.details)
    return msgspec.json.decode(found[1], type=list[str]) if found else []


def decide(room: Room, approval_id: str, question: QuestionRow) -> None:
    """Record the end of an approval's question, and tell the member that asked."""
    row = room.db.get_one(ApprovalRow, approval_id)
    asker, is_answered = room.member(row.member_id), question.state == "answered"
    row.status = _OUTCOMES[question.answer] if is_answered else "cancelled"
    row.remark = question.remark if is_answered else question.answer
    row.decided_by, row.decided_at = question.ended_by, room.now
    to = [asker] if asker.status == "here" else []
    text = f"{asker.name}: {_outcome(row)} {_next_step(room, row)}"
    row.told_seq = room.tell(text, to=to, importance="steering").seq
    if asker.status == "left" and is_answered:
        _wake(room, row)


def wake_for_unheard(room: Room, member: MemberRow) -> None:
    """Resume a run that ended just as a decision on its request came."""
    for row in room.rows(ApprovalRow, member_id=member.id):
        is_news = row.status != "cancelled" and (row.decided_at or 0) > member.joined_at
        if is_news and not (row.used_for or steering.has_heard(room.db, member, row.told_seq)):
            _wake(room, row)


def _wake(room: Room, row: ApprovalRow) -> None:
    """Resume the run that asked. A later run of its thread may have had other options."""
    if run_id := service.find(room.db, row.question_id).run_id:
        text = f"You asked for approval: {row.details}\n\n{_outcome(row)} {_next_step(room, row)}"
        inbox.follow_up(room.tx, run_id, f"room/{row.id}", row.decided_by or "", text)


def withdraw(room: Room, member: MemberRow | None, reason: str, person: str) -> None:
    """Close a member's pending approvals, or everyone's if `member` is None."""
    for row in room.rows(ApprovalRow, status="pending"):
        if member is None or row.member_id == member.id:
            service.close(room.gateway, room.tx, row.question_id, reason, person)


def for_push(reader: RoomReader, member: MemberRow, push: str) -> list[ApprovalRow]:
    """List the approvals that could let a push through, the best to use first.

    One approval lets one push through, however often that push is tried.
    """
    rows = reader.rows(ApprovalRow, member_id=member.id, action="git_push", status="approved")
    valid = (row for row in rows if reader.now - (row.decided_at or 0) < VALID_SECONDS)
    usable = (row for row in valid if row.used_for in (None, push))
    return sorted(usable, key=lambda row: (row.used_for is None, not scope(row), row.at))
