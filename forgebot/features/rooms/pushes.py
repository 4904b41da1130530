"""Holds a run's push, and an outside agent's commit, to the room's claims and approvals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from sqlmodel import Session
from starlette.concurrency import run_in_threadpool

from forgebot.features.rooms import approvals, globs, keys, membership
from forgebot.features.rooms.calls import member_for_run
from forgebot.features.rooms.changes import changed_paths
from forgebot.features.rooms.results import listed
from forgebot.features.rooms.room import Room, RoomReader, of_repo
from forgebot.features.rooms.tables import MemberRow
from forgebot.proxy.incoming_push import IncomingPush
from forgebot.store.database import Transaction

MOST_STEPS = 20_000_000
_PAUSED = "the room is paused. Call its wait_for_update, and push when it is resumed"
_UNAPPROVED = (
    "a push needs a person's approval in this room. Call the room's request_approval with the "
    "action git_push and the files that it changes, and push again once it is approved"
)
_NOBODY_TO_ASK = (
    "a push here needs approval, and this run is in no open room in which to ask. Say so in your "
    "answer: the next run can ask"
)


@dataclass(frozen=True)
class Held:
    """A pattern that another member has claimed exclusively."""

    pattern: str
    holder: str


def held_by_others(reader: RoomReader, me: MemberRow | None) -> list[Held]:
    return [
        Held(row.pattern, reader.member(row.member_id).name)
        for row in reader.claims()
        if row.exclusive and not (me and row.member_id == me.id)
    ]


def blocked(paths: Iterable[str], held: Sequence[Held]) -> list[tuple[str, Held]]:
    """Pair each path that someone holds with the claim that covers it."""
    matcher = globs.Matcher(MOST_STEPS)
    first = ((p, next((h for h in held if matcher.covers(h.pattern, p)), None)) for p in paths)
    return [(path, claim) for path, claim in first if claim]


def _beyond(paths: Iterable[str], scope: Sequence[str]) -> list[str]:
    """List the paths that an approval's scope does not cover. An empty scope covers all."""
    covers = globs.Matcher(MOST_STEPS).covers
    return [path for path in paths if scope and not any(covers(each, path) for each in scope)]


@dataclass(frozen=True)
class _Requirements:
    """What a room requires of a push, at one moment."""

    room_id: str | None = None
    refusal: str | None = None
    held: Sequence[Held] = ()
    scopes: dict[str, list[str]] = field(default_factory=dict)
    """The scopes of the approvals that the push could use, by their ids."""


def _digest(push: IncomingPush) -> str:
    return keys.digest(" ".join(sorted(f"{update.ref}={update.new}" for update in push.updates)))


def _requirements(db: Session, push: IncomingPush) -> _Requirements:
    gateway, grant = push.caller.gateway, push.caller.grant
    me = membership.of_run(db, push.caller.session.run_id)
    row = of_repo(db, grant.forge, grant.repo_id)
    policy = gateway.policy(db, grant.forge, grant.repo_id)
    if row is None:
        # Closing the room must not open the gate that the config has set.
        is_gated = (policy.room or me) and "git_push" in policy.room_approvals
        return _Requirements(refusal=_NOBODY_TO_ASK if is_gated else None)
    if not (row.is_named or me or policy.room):
        return _Requirements()
    if row.status == "paused":
        return _Requirements(refusal=_PAUSED)
    reader = RoomReader(gateway, db, row)
    is_gated = "git_push" in reader.needs_approval
    usable = approvals.for_push(reader, me, _digest(push)) if me and is_gated else []
    scopes = {each.id: approvals.scope(each) for each in usable}
    return _Requirements(row.id, None, held_by_others(reader, me), scopes)


async def objection(push: IncomingPush) -> str | None:
    """Say why the room refuses a push, or return None to let it through."""
    db, paths = push.caller.gateway.db, list[str]()
    required = await db.read(lambda session: _requirements(session, push))
    if required.room_id and (required.held or any(required.scopes.values())):
        paths = sorted(await _changed(push))
        # That can take minutes, in which claims come and go.
        required = await db.read(lambda session: _requirements(session, push))
    if (room_id := required.room_id) is None:
        return required.refusal
    hits = await run_in_threadpool(blocked, paths, required.held)
    strays = {
        name: await run_in_threadpool(_beyond, paths, scope)
        for name, scope in required.scopes.items()
        if not (scope and any(update.deletes for update in push.updates))
    }
    return await db.write(lambda tx: _decide(tx, push, room_id, hits, strays))


async def _changed(push: IncomingPush) -> set[str]:
    if not (updates := [update for update in push.updates if not update.deletes]):
        return set()
    return await push.inspect(lambda mirror: changed_paths(mirror, push.caller.grant.base, updates))


def _decide(
    tx: Transaction,
    push: IncomingPush,
    room_id: str,
    hits: Sequence[tuple[str, Held]],
    strays: dict[str, list[str]],
) -> str | None:
    """Refuse a push or use up an approval for it, and return the reason for a refusal.

    `strays` has, for each approval, the changed paths that it does not cover.
    """
    gateway, run_id = push.caller.gateway, push.caller.session.run_id
    room, me = Room(gateway, tx, room_id), member_for_run(gateway, tx, run_id)
    me = me if me and me.room_id == room_id else None
    if room.row.status == "paused":
        return _PAUSED
    if hits:
        what = listed([f"{room.line(path)} (held by {claim.holder})" for path, claim in hits])
        room.tell(f"A push of run {me.name if me else run_id} was refused: {what}.", me)
        return (
            f"another member of the room holds what this push changes: {what}. Call the "
            "room's request_handoff and push once it is released, or undo that change"
        )
    if "git_push" not in room.needs_approval:
        return None
    if me is None or me.status == "removed":
        return _NOBODY_TO_ASK
    usable = [row for row in approvals.for_push(room, me, _digest(push)) if row.id in strays]
    if fitting := next((row for row in usable if not strays[row.id]), None):
        fitting.used_for = _digest(push)
        return None
    if usable:
        return f"what was approved does not cover {listed(strays[usable[-1].id])}, so {_UNAPPROVED}"
    return _UNAPPROVED
