"""Handles members' claims on files, and their requests to hand files over."""

from collections.abc import Sequence
from contextlib import suppress

from forgebot.features.rooms import arguments, globs, views
from forgebot.features.rooms.results import Json, Result, RoomError, brief, listed
from forgebot.features.rooms.room import Room, RoomReader, new_id
from forgebot.features.rooms.tables import ClaimRow, HandoffRow, MemberRow

MOST_OF_A_MEMBER, MOST_IN_A_ROOM, MOST_HANDOFFS = 256, 2000, 32
MOST_CONFLICTS_SHOWN = 64
_ASK = "Leave these files alone. Call request_handoff, do other work, then wait_for_update."


def _patterns(room: Room, paths: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(globs.tidy(room.gateway.mask(path)) for path in paths))


def _overlapping(patterns: Sequence[str], held: Sequence[ClaimRow]) -> list[tuple[str, ClaimRow]]:
    matcher = globs.Matcher()
    return [(each, row) for each in patterns for row in held if matcher.overlap(each, row.pattern)]


def _holders(reader: RoomReader, held: Sequence[ClaimRow]) -> list[MemberRow]:
    return [reader.member(each) for each in dict.fromkeys(row.member_id for row in held)]


def _names(reader: RoomReader, held: Sequence[ClaimRow]) -> str:
    return listed([holder.name for holder in _holders(reader, held)])


def _conflicts(room: Room, found: Sequence[tuple[str, ClaimRow]]) -> list[Json]:
    return [
        views.claim(room, row) | {"path": pattern, "heldPath": row.pattern}
        for pattern, row in found[:MOST_CONFLICTS_SHOWN]
    ]


def claim(room: Room, me: MemberRow, given: arguments.ClaimFiles) -> Result:
    """Carry out `claim_files`: grant every path, or none if someone else holds one exclusively."""
    expire(room)
    patterns, held = _patterns(room, given.paths), room.claims()
    found = _overlapping(patterns, [row for row in held if row.member_id != me.id])
    if blocking := [(pattern, row) for pattern, row in found if row.exclusive]:
        what = listed(list(dict.fromkeys(pattern for pattern, _ in blocking)))
        what += f", held by {_names(room, [row for _, row in blocking])}"
        room.tell(f"{me.name} was prevented from claiming {what}.", me, importance="advisory")
        data = {"granted": False, "leases": [], "conflicts": _conflicts(room, blocking)}
        return Result(f"PREVENTED: {what}. Nothing was claimed.", data, _ASK)
    own = {row.pattern: row for row in held if row.member_id == me.id}
    new = [pattern for pattern in patterns if pattern not in own]
    if len(own) + len(new) > MOST_OF_A_MEMBER or len(held) + len(new) > MOST_IN_A_ROOM:
        problem = f"A member has at most {MOST_OF_A_MEMBER} claims, and a room {MOST_IN_A_ROOM}."
        raise RoomError("too_many", problem, "Call release_files, or claim a folder with a glob.")
    for pattern in new:
        own[pattern] = ClaimRow(
            id=new_id("lease"), room_id=room.id, member_id=me.id, pattern=pattern
        )
    leases = [own[pattern] for pattern in patterns]
    for row in leases:
        row.exclusive, row.reason = given.exclusive, room.line(given.reason)
    _extend(room, leases, given.ttl_seconds)
    room.tx.add_all(leases)
    for handoff in room.rows(HandoffRow, member_id=me.id):
        if handoff.pattern in patterns:
            room.tx.delete(handoff)
    _settle_handoffs(room)  # It may have made an exclusive claim a shared one.
    summary = f"Granted for {given.ttl_seconds} s: {listed(patterns)}."
    if found and given.exclusive:
        readers = [row for _, row in found]
        summary += f" Tell {_names(room, readers)} of your changes: they rely on these files."
        what = listed(list(dict.fromkeys(pattern for pattern, _ in found)))
        room.tell(f"{me.name} will change {what}, shared by {_names(room, readers)}.", me)
    shown = [views.claim(room, row) for row in leases]
    return Result(summary, {"granted": True, "leases": shown, "conflicts": []})


def check(room: Room, me: MemberRow, given: arguments.CheckFiles) -> Result:
    patterns = _patterns(room, given.paths)
    found, files, lines = _overlapping(patterns, room.claims()), [], []
    for pattern in patterns:
        held = [row for each, row in found if each == pattern]
        free = not any(row.exclusive and row.member_id != me.id for row in held)
        shown = [views.claim(room, row) for row in held[:MOST_CONFLICTS_SHOWN]]
        files.append({"path": pattern, "free": free, "claims": shown})
        who = f"claimed by {_names(room, held)}" if held else "unclaimed"
        lines.append(f"- {brief(pattern)}: {who}{', and free for you' if held and free else ''}")
    return Result("\n".join(lines), {"files": files})


def release(room: Room, me: MemberRow, given: arguments.ReleaseFiles) -> Result:
    rows = _chosen(room, me, given)
    drop(room, rows)
    patterns = [row.pattern for row in rows]
    return Result(f"Released {listed(patterns) or 'nothing'}.", {"released": patterns})


def renew(room: Room, me: MemberRow, given: arguments.RenewFiles) -> Result:
    if not (rows := _chosen(room, me, given)):
        problem = "You hold no such claim. It may have expired."
        raise RoomError("not_found", problem, "Call claim_files, and reread the files.")
    _extend(room, rows, given.ttl_seconds)
    summary = f"Renewed for {given.ttl_seconds} s: {listed([row.pattern for row in rows])}."
    return Result(summary, {"leases": [views.claim(room, row) for row in rows]})


def _chosen(
    room: Room, me: MemberRow, given: arguments.ReleaseFiles | arguments.RenewFiles
) -> list[ClaimRow]:
    """List the member's claims that a call names, or all of them if it names none."""
    held, matcher = room.claims(), globs.Matcher()
    own = [row for row in held if row.member_id == me.id]
    if not (given.paths or given.lease_ids):
        return own
    chosen = [row for row in held if row.id in given.lease_ids]
    for pattern in _patterns(room, given.paths):
        mine = [row for row in own if matcher.covers(pattern, row.pattern)]
        near = [] if mine else [row for row in held if matcher.overlap(pattern, row.pattern)]
        if wider := [row.pattern for row in near if row.member_id == me.id]:
            problem = f"{brief(pattern)} is only a part of your claim on {listed(wider)}."
            raise RoomError("not_found", problem, "Give the pattern as you claimed it.")
        chosen += mine or near
    if others := [row for row in chosen if row.member_id != me.id]:
        problem = f"{brief(others[0].pattern)} is claimed by {_names(room, others[:1])}."
        raise RoomError("not_yours", problem, "Call request_handoff if you need it.")
    return list({row.id: row for row in chosen}.values())


def _extend(room: Room, rows: Sequence[ClaimRow], seconds: float) -> None:
    for row in rows:
        row.expires_at = room.now + seconds
    room.row.due_at = min(room.row.due_at or room.now + seconds, room.now + seconds)
    room.tx.wake(f"room:{room.id}", room.row.due_at)
    room.touch()


def drop(room: Room, rows: Sequence[ClaimRow]) -> None:
    """Delete claims, and tell the members that were waiting for those files."""
    for row in rows:
        room.tx.delete(row)
    if rows:
        _settle_handoffs(room)
        room.touch()


def expire(room: Room) -> None:
    """Drop the claims whose time is up, and note when the next one ends."""
    rows = room.rows(ClaimRow)
    over = [row for row in rows if row.expires_at <= room.lease_time]
    for holder in _holders(room, over):
        lost = listed([row.pattern for row in over if row.member_id == holder.id])
        text = f"{holder.name}'s claim on {lost} has expired. Claim it again to go on with it."
        room.tell(text, to=[holder], importance="advisory")
    drop(room, over)
    left = (row.expires_at for row in rows if row.expires_at > room.lease_time)
    room.row.due_at = min(left, default=None) if room.row.status == "active" else None


def _in_the_way(room: Room, member_id: str, pattern: str) -> list[ClaimRow]:
    others = [row for row in room.claims() if row.exclusive and row.member_id != member_id]
    return [row for _, row in _overlapping([pattern], others)]


def request_handoff(room: Room, me: MemberRow, given: arguments.RequestHandoff) -> Result:
    [pattern] = _patterns(room, [given.path])
    if not (held := _in_the_way(room, me.id, pattern)):
        data = {"handoffId": None, "status": "free"}
        return Result(f"Nobody else holds {brief(pattern)}.", data, "Call claim_files.")
    own = room.rows(HandoffRow, member_id=me.id)
    if not (row := next((each for each in own if each.pattern == pattern), None)):
        if len(own) >= MOST_HANDOFFS:
            problem = f"You already wait for {MOST_HANDOFFS} hand-offs."
            raise RoomError("too_many", problem, "Call cancel_handoff for some.")
        room.count_exchange(me)
        row = HandoffRow(
            id=new_id("ho"),
            room_id=room.id,
            member_id=me.id,
            pattern=pattern,
            message=room.plain(given.message),
            claim_ids=" ".join(each.id for each in held),
            at=room.now,
        )
        room.tx.add(row)
        text = f"Please call release_files for {pattern} once you are done with it ({row.id})."
        text = f"{text}\n{row.message}".strip()
        room.post("agent", me.name, text, me, _holders(room, held), importance="steering")
    summary = f"{_names(room, held)} is asked for {brief(pattern)} ({row.id})."
    advice = "Do other work, or wait_for_update. When it is free, call claim_files."
    return Result(summary, {"handoffId": row.id, "status": "pending"}, advice)


def cancel_handoff(room: Room, me: MemberRow, given: arguments.CancelHandoff) -> Result:
    row = room.find(HandoffRow, given.handoff_id, "open hand-off")
    if row.member_id != me.id:
        problem = f"{row.id} is the request of {room.member(row.member_id).name}."
        raise RoomError("not_yours", problem, "Answer it with release_files or send_message.")
    room.tx.delete(row)
    room.tell(f"{me.name} no longer needs {brief(row.pattern)} ({row.id}).", me)
    return Result(f"Cancelled {row.id}.", {"handoffId": row.id, "status": "cancelled"})


def _settle_handoffs(room: Room) -> None:
    """End each hand-off whose path is free now, and tell the member that asked."""
    if not (rows := room.rows(HandoffRow)):
        return
    standing = {row.id for row in room.claims() if row.exclusive}
    for row in sorted(rows, key=lambda each: each.at):
        if standing.intersection(row.claim_ids.split()):
            continue
        row.claim_ids = ""
        with suppress(RoomError):  # A release must not fail for someone else's pattern.
            row.claim_ids = " ".join(c.id for c in _in_the_way(room, row.member_id, row.pattern))
        if not row.claim_ids:
            asker = room.member(row.member_id)
            text = (
                f"{brief(row.pattern)} is released, {asker.name} ({row.id}). Claim it, and look at "
                "what its last holder changed before you edit."
            )
            room.tell(text, to=[asker], importance="steering")
            room.tx.delete(row)


def handoffs(reader: RoomReader, held: Sequence[ClaimRow]) -> list[Json]:
    return [
        {
            "id": row.id,
            "path": row.pattern,
            "from": reader.member(row.member_id).name,
            "to": _names(reader, [each for each in held if each.id in row.claim_ids]),
            "message": row.message,
        }
        for row in sorted(reader.rows(HandoffRow), key=lambda each: each.at)
    ]
