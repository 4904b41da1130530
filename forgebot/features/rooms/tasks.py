"""Keeps a room's task board."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import UNSET
from sqlmodel import col, select

from forgebot.features.rooms.arguments import ClaimNextTask, CreateTask, UpdateTask
from forgebot.features.rooms.messages import body
from forgebot.features.rooms.results import Json, Result, RoomError, brief
from forgebot.features.rooms.room import Room, RoomReader, new_id
from forgebot.features.rooms.tables import MemberRow, TaskRow

MOST_UNFINISHED, FINISHED_SHOWN = 500, 10
UNFINISHED = ("open", "in_progress")


def leads_to(starts: Sequence[str], goal: str, blockers: Callable[[str], Sequence[str]]) -> bool:
    """Tell whether following blockers from any of `starts` reaches `goal`."""
    seen, pending = set(), list(starts)
    while pending:
        if (each := pending.pop()) == goal:
            return True
        if each not in seen:
            seen.add(each)
            pending += blockers(each)
    return False


def _unfinished(reader: RoomReader) -> dict[str, TaskRow]:
    own = select(TaskRow).where(TaskRow.room_id == reader.id, col(TaskRow.status).in_(UNFINISHED))
    return {row.id: row for row in reader.db.exec(own.order_by(col(TaskRow.seq)))}


def _waits_for(row: TaskRow, unfinished: dict[str, TaskRow]) -> list[str]:
    return [each for each in row.blocked_by.split() if each in unfinished]


def _shown(row: TaskRow, unfinished: dict[str, TaskRow]) -> Json:
    return {
        "id": row.id,
        "title": row.title,
        "status": row.status,
        "owner": row.owner,
        "note": row.note,
        "blockedBy": row.blocked_by.split(),
        "waitingFor": _waits_for(row, unfinished),
    }


def board(reader: RoomReader) -> list[Json]:
    """List the unfinished tasks in order, and then the latest finished ones."""
    unfinished = _unfinished(reader)
    is_over = col(TaskRow.status).not_in(UNFINISHED)
    over = select(TaskRow).where(TaskRow.room_id == reader.id, is_over)
    recent = reader.db.exec(over.order_by(col(TaskRow.updated_at).desc()).limit(FINISHED_SHOWN))
    return [_shown(row, unfinished) for row in (*unfinished.values(), *recent)]


def line(shown: Json) -> str:
    owner = f", {shown['owner']}" if shown["owner"] else ""
    blocked = f" [blocked by {', '.join(shown['waitingFor'])}]" if shown["waitingFor"] else ""
    return f"{shown['id']} ({shown['status']}{owner}): {brief(shown['title'], 200)}{blocked}"


def _result(room: Room, row: TaskRow) -> Result:
    shown = _shown(row, _unfinished(room))
    return Result(line(shown), {"task": shown})


def _need_space(room: Room) -> None:
    if len(_unfinished(room)) >= MOST_UNFINISHED:
        problem = f"The board has {MOST_UNFINISHED} unfinished tasks."
        raise RoomError("too_many", problem, "Finish or cancel some with update_task.")


def _block(room: Room, row: TaskRow, given: Sequence[str]) -> None:
    """Set a task's blockers, refusing any that would make it wait for itself."""
    ids = list(dict.fromkeys(room.find(TaskRow, each, "task").id for each in given))

    def blockers(task_id: str) -> list[str]:
        other = room.db.get(TaskRow, task_id)
        return other.blocked_by.split() if other else []

    if leads_to(ids, row.id, blockers):
        problem = f"{row.id} would wait for itself."
        raise RoomError("cycle", problem, "Leave that blocker out, or first clear its blockedBy.")
    row.blocked_by = " ".join(ids)


def _assign(row: TaskRow, owner: MemberRow | None) -> None:
    row.owner_id, row.owner = (owner.id, owner.name) if owner else (None, None)
    row.status = "in_progress" if owner else "open"


def create(room: Room, me: MemberRow, given: CreateTask) -> Result:
    _need_space(room)
    row = TaskRow(
        id=new_id("task"),
        room_id=room.id,
        title=room.line(body(room, given.title)),
        note=room.plain(given.note),
        status="open",
        seq=room.row.seq + 1,
        updated_at=room.now,
    )
    _block(room, row, given.blocked_by)
    _assign(row, me if given.claim else None)
    verb = "added and took" if given.claim else "added"
    room.tell(f"{me.name} {verb} {row.id}: {row.title}", me)
    room.tx.add(row)
    return _result(room, row)


def update(room: Room, me: MemberRow, given: UpdateTask) -> Result:
    row, before = room.find(TaskRow, given.task_id, "task"), _unfinished(room)
    takes = given.take_ownership or given.status == "in_progress"
    is_anothers = row.id in before and row.owner_id not in (None, me.id)
    if is_anothers and (takes or given.status is not UNSET):
        advice = "Ask them with send_message, or call claim_next_task."
        raise RoomError("not_yours", f"{row.owner} is working on {row.id}.", advice)
    blocked = [each for each in before.values() if _waits_for(each, before)]
    was = row.status, row.owner
    if given.blocked_by is not UNSET:
        _block(room, row, given.blocked_by)
    if given.note is not UNSET:
        row.note = room.plain(given.note)
    if takes or given.status == "open":
        if row.id not in before:
            _need_space(room)
        _assign(row, me if takes else None)
    if given.status in ("done", "cancelled"):
        row.status = given.status
    row.updated_at = room.now
    if was != (row.status, row.owner):
        room.tell(f"{me.name} set {row.id} to {row.status}: {row.title}", me)
    now = _unfinished(room)
    for each in blocked:
        if each.id in now and not _waits_for(each, now):
            owners = []
            if each.owner_id and each.owner_id != me.id:
                with suppress(RoomError):  # Past the cap, it is news that interrupts nobody.
                    room.count_exchange(me)
                    owners = [room.member(each.owner_id)]
            room.tell(f"{each.id} is unblocked: {each.title}", me, owners)
    room.touch()
    return _result(room, row)


def claim_next(room: Room, me: MemberRow, _: ClaimNextTask) -> Result:
    unfinished = _unfinished(room)
    unowned = [row for row in unfinished.values() if row.status == "open"]
    if not (row := next((each for each in unowned if not _waits_for(each, unfinished)), None)):
        data = {"task": None, "blockedCount": len(unowned)}
        return Result(f"No task is ready; {len(unowned)} blocked.", data, "Call wait_for_update.")
    _assign(row, me)
    row.updated_at = room.now
    room.tell(f"{me.name} took {row.id}: {row.title}", me)
    return _result(room, row)


def reopen(room: Room, owner: MemberRow) -> list[str]:
    """Put a member's unfinished tasks back on the board, and return their ids."""
    rows = room.rows(TaskRow, status="in_progress", owner_id=owner.id)
    for row in rows:
        _assign(row, None)
    return [row.id for row in rows]
