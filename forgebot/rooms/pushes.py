"""Holds a run's push, and an outside agent's commit, to the room's claims and approvals."""

import asyncio
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlmodel import Session

from forgebot.proxy.arrival import Arrival
from forgebot.rooms import approvals, globs, keys, membership, mirror
from forgebot.rooms.calls import member_for_run
from forgebot.rooms.results import listed
from forgebot.rooms.room import Room, Scene, of_repo
from forgebot.store.database import Transaction
from forgebot.store.room_tables import MemberRow

_UNAPPROVED = (
    "a push needs a person's approval in this room. Call the room's request_approval with the "
    "action git_push, and push again once it is approved"
)
_NOBODY_TO_ASK = (
    "a push here needs approval, and this run is in no open room in which to ask. Say so in your "
    "answer: the next run can ask"
)


@dataclass(frozen=True)
class Held:
    pattern: str
    holder: str


def held_by_others(scene: Scene, me: MemberRow | None) -> list[Held]:
    return [
        Held(row.pattern, scene.member(row.member_id).name)
        for row in scene.claims()
        if row.exclusive and not (me and row.member_id == me.id)
    ]


def blocked(paths: Iterable[str], held: Sequence[Held]) -> list[tuple[str, Held]]:
    matcher = globs.Matcher(math.inf)
    first = ((p, next((h for h in held if matcher.covers(h.pattern, p)), None)) for p in paths)
    return [(path, claim) for path, claim in first if claim]


async def objection(push: Arrival) -> str | None:
    gateway, grant, run_id = push.caller.gateway, push.caller.grant, push.caller.session.run_id

    def look(db: Session) -> tuple[str | None, list[Held], bool]:
        me = membership.of_run(db, run_id)
        if row := of_repo(db, grant.forge, grant.repo_id):
            if not (row.is_named or me or gateway.policy(db, grant.forge, grant.repo_id).room):
                return None, [], False
            return row.id, held_by_others(Scene(gateway, db, row), me), False
        # Closing the room must not open the gate that the config has set.
        policy = gateway.policy(db, grant.forge, grant.repo_id)
        return None, [], bool(policy.room or me) and "git_push" in policy.room_approvals

    room_id, held, is_gated = await gateway.db.read(look)
    if room_id is None:
        return _NOBODY_TO_ASK if is_gated else None
    hits = await _collisions(push, room_id, held)

    def decide(tx: Transaction) -> str | None:
        room, me = Room(gateway, tx, room_id), member_for_run(gateway, tx, run_id)
        me = me if me and me.room_id == room_id else None
        if room.row.status == "paused":
            return "the room is paused. Call its wait_for_update, and push when it is resumed"
        if hits:
            what = listed([f"{path} (held by {claim.holder})" for path, claim in hits])
            room.tell(f"A push of run {me.name if me else run_id} was refused: {what}.", me)
            return (
                f"another member of the room holds what this push changes: {what}. Call the "
                "room's request_handoff and push once it is released, or undo that change"
            )
        if "git_push" not in room.needs_approval:
            return None
        if me is None or me.status == "removed":
            return _NOBODY_TO_ASK
        pushed = " ".join(sorted(f"{update.ref}={update.new}" for update in push.updates))
        return None if approvals.spend_on_push(room, me, keys.digest(pushed)) else _UNAPPROVED

    return await gateway.db.write(decide)


async def _collisions(push: Arrival, room_id: str, held: list[Held]) -> list[tuple[str, Held]]:
    updates = [update for update in push.updates if not update.deletes]
    if not (held and updates):
        return []
    forge, pack = push.caller.forge, await push.pack()
    home = await forge.repo(push.caller.grant.repo_id)
    remotes = {"origin": await forge.git_access(home)}
    if push.repo.id != home.id:
        remotes["fork"] = await forge.git_access(push.repo)
    folder = mirror.folder_of(push.caller.gateway.settings.server.data_dir, room_id)

    def work() -> list[tuple[str, Held]]:
        paths = mirror.changed_paths(folder, remotes, home.default_branch, updates, pack)
        return blocked(sorted(paths), held)

    return await asyncio.to_thread(work)
