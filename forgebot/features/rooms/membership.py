"""Brings outside agents and runs into a room, and takes them out again."""

import itertools
import re
import time
import unicodedata
from collections.abc import Iterator

import msgspec
from sqlmodel import Session, col, select

from forgebot.features.rooms import approvals, claims, tasks, views
from forgebot.features.rooms.arguments import JoinSession, LeaveSession
from forgebot.features.rooms.results import Result, RoomError, listed
from forgebot.features.rooms.room import EVERYONE, OVERSEER, SYSTEM, Room, of_repo
from forgebot.features.rooms.tables import ClaimRow, HandoffRow, MemberRow, RoomRow
from forgebot.gateway import Gateway
from forgebot.model.state import Run
from forgebot.runs import inbox
from forgebot.spans import DAY
from forgebot.store.database import Transaction
from forgebot.store.lookups import row_with
from forgebot.store.tables import AliasRow, RepoRow, ThreadRow

MOST_MEMBERS = 200
GONE_SECONDS = DAY
_RESERVED = re.compile(rf"{EVERYONE}|{SYSTEM}|{OVERSEER}\b.*|(?:issue|pull)-[0-9].*|job-.*")


def removed() -> RoomError:
    advice = "Stop using the room, and tell whoever gave you your task."
    return RoomError("removed", "The overseer has removed you from this room.", advice)


def join(room: Room, secret_id: str, key_digest: str, given: JoinSession) -> MemberRow:
    """Make an outside client a member, as the same one that it was before if possible."""
    name = room.line(unicodedata.normalize("NFKC", given.agent_name)).removeprefix("@")
    if not re.fullmatch(r"\w[^@`\"\[\]:]{0,59}", name) or _RESERVED.fullmatch(name.casefold()):
        problem = 'agentName starts with a letter or digit, has none of @`"[]: and is not reserved.'
        raise RoomError("bad_input", problem, 'Call again with a name such as "Claude Code".')
    if room.row.status == "closed":
        advice = "Ask your user for another room's secret."
        raise RoomError("closed", "This room is closed.", advice)
    me = row_with(room.db, MemberRow, room_id=room.id, key_digest=key_digest)
    if me and me.status == "removed" and me.secret_id == secret_id:
        raise removed()
    if me is None or me.status != "here":
        if me:
            me.key_digest = None
            room.tx.flush()
        was_muted = bool(me and me.muted)
        me = _member_for(room, name, secret_id)
        me.key_digest, me.muted = key_digest, me.muted or was_muted
    me.secret_id = secret_id
    describe(room, me, given)
    if me.status != "here":
        _make_space(room)
        enter(room, me)
    return me


def _numbered(name: str, separator: str) -> Iterator[str]:
    yield name
    yield from (f"{name}{separator}{number}" for number in itertools.count(2))


def _member_for(room: Room, wanted: str, secret_id: str) -> MemberRow:
    """Return the client's earlier member of this name, or a new one if that may still be in use."""
    holders, names = {claim.member_id for claim in room.claims()}, _numbered(wanted, " ")
    while earlier := room.named(name := next(names)):
        is_own = earlier.secret_id == secret_id
        if is_own and earlier.status == "removed":
            if name == wanted:
                raise removed()
        elif is_own:
            is_silent = views.is_quiet(room, earlier) and earlier.id not in holders
            if earlier.status == "left" or not earlier.key_digest or is_silent:
                return earlier
        elif earlier.status != "here" and not earlier.thread_id:
            # The name is free, but not its bearer's messages and approvals. No name has an @.
            earlier.folded_name = f"@{earlier.id}"
            room.tx.flush()
            break
    return _new_member(room, name)


def _new_member(room: Room, wanted: str) -> MemberRow:
    name = next(name for name in _numbered(wanted, " ") if not room.named(name))
    row = MemberRow(
        id=inbox.new_id(12),
        room_id=room.id,
        name=name,
        folded_name=name.casefold(),
        status="left",
        joined_at=room.now,
        seen_at=room.now,
    )
    room.tx.add(row)
    return row


def _make_space(room: Room) -> None:
    """Take out members that have long been silent, and refuse if the room is still full."""
    for member in room.members():
        if not member.thread_id and room.now - member.seen_at > GONE_SECONDS:
            depart(room, member, "has been silent for a day, and is taken to have left")
    if len(room.members()) >= MOST_MEMBERS:
        problem = f"The room has {MOST_MEMBERS} members."
        raise RoomError("too_many", problem, "Ask your user to have the overseer remove some.")


def describe(room: Room, me: MemberRow, given: JoinSession) -> None:
    """Store what a member says about its model and its client."""
    me.model, me.seen_at = room.line(given.model) or me.model, room.now
    if not me.thread_id:  # The gateway knows these of a run.
        me.brand = room.line(given.brand) or me.brand
        me.client = room.line(given.client) or me.client
    if given.capabilities:
        me.capabilities = msgspec.json.encode([room.line(each) for each in given.capabilities])
    room.touch()


def enter(room: Room, me: MemberRow, purpose: str = "") -> None:
    me.status, me.joined_at, me.seen_at = "here", room.now, room.now
    me.read_seq = me.heard_seq = room.row.seq
    room.tell(f"{me.name} joined{purpose}.", me)


def leave(room: Room, me: MemberRow, _: LeaveSession) -> Result:
    return Result("You have left the room.", {"left": True, "released": depart(room, me, "left")})


def depart(room: Room, member: MemberRow, how: str, *, remover: str | None = None) -> list[str]:
    """Take a member out, free its claims and tasks, and return the patterns that it held.

    A run's approvals stay open, since the answer wakes its thread.
    """
    held = room.rows(ClaimRow, member_id=member.id)
    patterns, reopened = [row.pattern for row in held], tasks.reopen(room, member)
    text = f"{member.name} {how}."
    text += f" Released: {listed(patterns)}." if patterns else ""
    text += f" Open again: {listed(reopened)}." if reopened else ""
    room.tell(text, None if remover else member, to=[member] if remover else [])
    member.status, member.listening_until = "removed" if remover else "left", None
    for row in room.rows(HandoffRow, member_id=member.id):
        room.tx.delete(row)
    claims.drop(room, held)
    if remover or not member.thread_id:
        approvals.withdraw(room, member, f"{member.name} {how}.", remover or SYSTEM)
    return patterns


# Runs


def of_run(db: Session, run_id: str | None) -> MemberRow | None:
    return row_with(db, MemberRow, run_id=run_id) if run_id else None


def attend(gateway: Gateway, tx: Transaction, thread: ThreadRow, run: Run) -> MemberRow | None:
    """Make a run a member of its repository's room, if there is one. It is safe to repeat.

    An isolated run stays out: a stranger's text must not steer others.
    """
    if run.options.isolated:
        return None
    agent = run.agent or run.sequence[0]
    me = of_run(tx, run.id)
    if me and me.client == f"forgebot, {agent}":
        return me
    if me is None and run.outcome:
        return None
    room_id = me.room_id if me else _room_for(gateway, tx, thread)
    if room_id is None:
        return None
    room, profile = Room(gateway, tx, room_id), gateway.profiles.get(agent)
    if me is None:
        me = row_with(tx, MemberRow, room_id=room_id, thread_id=thread.id)
        own = f"{thread.kind}-{thread.number}" if thread.number else thread.ref.rpartition("#")[2]
        me = me or _new_member(room, f"job-{own}" if thread.job else own)
        me.thread_id, me.run_id, me.exchanges = thread.id, run.id, 0
        enter(room, me, f" to work on {thread.ref}")
    me.brand, me.client = agent, f"forgebot, {agent}"
    me.model = (profile and profile.model) or ""
    room.touch()
    return me


def _room_for(gateway: Gateway, tx: Transaction, thread: ThreadRow) -> str | None:
    """Return the id of a thread's room, opening one if only the config has asked for it."""
    if not thread.forge:
        return None
    row = of_repo(tx, thread.forge, thread.repo_id)
    if not ((row and row.is_named) or gateway.policy(tx, thread.forge, thread.repo_id).room):
        return None
    if row is None:
        repo = tx.get_one(RepoRow, (thread.forge, thread.repo_id))
        wanted = re.sub(r"[^a-z0-9._-]+", "-", repo.name.lower())[-50:].strip("._-")
        name = next(n for n in _numbered(wanted, "-") if not row_with(tx, RoomRow, open_name=n))
        row = open_room(tx, name, repo)
        row.is_named = False
    return row.id


def open_room(tx: Transaction, name: str, repo: RepoRow | None) -> RoomRow:
    row = RoomRow(id=inbox.new_id(8), name=name, open_name=name, status_at=time.time())
    if repo:
        row.forge, row.repo_id, row.repo_name = repo.forge, repo.id, repo.name
        row.open_repo = f"{repo.forge}/{repo.id}"
    tx.add(row)
    return row


def run_ended(gateway: Gateway, tx: Transaction, run: Run) -> None:
    """Take a finished run out of its room, naming the pull requests that it left for review."""
    if not (me := of_run(tx, run.id)) or me.status != "here":
        return
    room, result = Room(gateway, tx, me.room_id), run.outcome.result if run.outcome else "done"
    own = select(AliasRow.ref).where(AliasRow.thread_id == me.thread_id, AliasRow.opened_by_bot)
    pulls = tx.exec(own.where(AliasRow.kind == "pull", col(AliasRow.closed_at).is_(None))).all()
    review = f", with {listed(list(pulls))} up for review" if pulls else ""
    depart(room, me, f"has ended its run ({result}){review}")
    if result == "done":
        approvals.wake_for_unheard(room, me)
