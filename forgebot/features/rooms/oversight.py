"""The overseer's actions on a room, which the page and the API share."""

import re
from collections.abc import Sequence
from typing import get_args

import msgspec
from sqlmodel import Session, col, delete, select
from sqlmodel.sql.expression import SelectOfScalar

from forgebot.config.settings import Action
from forgebot.errors import Conflict, NotFound
from forgebot.features.rooms import approvals, claims, keys, membership, messages, snapshot
from forgebot.features.rooms.arguments import LONGEST_TEXT
from forgebot.features.rooms.results import Json, brief
from forgebot.features.rooms.room import OVERSEER, Room, RoomReader, of_repo
from forgebot.features.rooms.tables import ClaimRow, HandoffRow, MemberRow, RoomRow, RoomSecretRow
from forgebot.gateway import Gateway
from forgebot.reports.sight import EVERYTHING, Sight
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.lookups import row_with
from forgebot.store.tables import RepoRow

ACTIONS: tuple[str, ...] = get_args(Action)
MOST_SECRETS = 200
LONGEST_CHANNEL = 60


class Invalid(Conflict):
    """The request is wrong whatever the room's state."""


def seen(sight: Sight) -> SelectOfScalar[RoomRow]:
    """Select the rooms in sight. One with no repository is for the tokens only."""
    return select(RoomRow).where(sight.rows(RoomRow.forge, RoomRow.repo_id))


def find(db: Session, name: str, sight: Sight = EVERYTHING) -> RoomRow:
    """Find a room by its id or its name. An open room goes before a closed one of that name."""
    name = name.strip().lower()
    latest = seen(sight).order_by(col(RoomRow.status_at).desc())
    found = (
        db.exec(latest.filter_by(**{key: name})).first() for key in ("open_name", "id", "name")
    )
    row = next(filter(None, found), None)
    if row is None:
        raise NotFound(f"No room is called {brief(name)}. `forgebot room list` shows them.")
    return row


def create(gateway: Gateway, tx: Transaction, name: str, repo: RepoRow | None) -> Room:
    """Open a room, or give this name to the one that the config has opened for the repository."""
    name = name.strip().lower()
    if not re.fullmatch(r"\w[\w .-]{0,59}", name):
        raise Invalid("A room's name takes 1 to 60 letters, digits, spaces and . _ -")
    row, namesake = repo and of_repo(tx, repo.forge, repo.id), row_with(tx, RoomRow, open_name=name)
    taken = row if row and row.is_named else namesake
    if taken and (taken is not row or taken.is_named):
        lead = "That repository already has the room" if taken is row else "There is already a room"
        raise Conflict(f"{lead} {taken.name}. `forgebot room invite` makes another secret for it.")
    room = Room(gateway, tx, (row or membership.open_room(tx, name, repo)).id)
    room.row.name = room.row.open_name = name
    room.row.is_named = True
    return room


def invite(room: Room, label: str) -> Json:
    """Make a new secret for the room, and return it with what a client needs to join."""
    if len(room.rows(RoomSecretRow)) >= MOST_SECRETS:
        raise Conflict(f"The room has {MOST_SECRETS} secrets. Revoke some first.")
    secret, label = keys.new("room"), brief(room.line(label), 100)
    row = RoomSecretRow(
        id=inbox.new_id(8), room_id=room.id, digest=keys.digest(secret), label=label, at=room.now
    )
    room.tx.add(row)
    room.touch()
    server = room.gateway.settings.server
    url = f"{server.public_url or server.listen.local_url}/mcp"
    return snapshot.heading(room.row) | {"session_id": secret, "secret_id": row.id, "mcp_url": url}


def secrets(reader: RoomReader) -> list[Json]:
    rows = sorted(reader.rows(RoomSecretRow), key=lambda row: row.at)
    return [{"id": row.id, "label": row.label, "at": row.at} for row in rows]


def revoke(room: Room, name: str, person: str) -> int:
    """Revoke one secret, or all if `name` is empty, and remove whoever joined with them."""
    rows = [row for row in room.rows(RoomSecretRow) if name.lower() in ("", row.id)]
    if name and not rows:
        raise NotFound(f"The room has no secret {brief(name)}. `forgebot room show` lists them.")
    for row in rows:
        for member in room.rows(MemberRow, secret_id=row.id, status="here"):
            membership.depart(room, member, "is out, since its secret was revoked", remover=person)
        room.tx.delete(row)
    room.touch()
    return len(rows)


def post(room: Room, person: str, text: str, channel: str = "", importance: str = "info") -> int:
    """Post a person's message, and return its number."""
    if not 0 < len(text := room.plain(text)) <= LONGEST_TEXT:
        raise Invalid(f"A message takes 1 to {LONGEST_TEXT:,} characters.")
    _reset_exchanges(room)
    author = OVERSEER if person == "operator" else f"{OVERSEER} ({person})"
    to, channel = messages.addressees(room, text), room.line(channel).removeprefix("#")
    if len(channel) > LONGEST_CHANNEL:
        raise Invalid(f"A channel's name takes up to {LONGEST_CHANNEL} characters.")
    return room.post("human", author, text, None, to, channel=channel, importance=importance).seq


def _reset_exchanges(room: Room) -> None:
    for member in room.members():
        member.exchanges = 0


def pause(room: Room, person: str) -> None:
    if room.row.status == "active":
        claims.expire(room)
        room.row.due_at = None
        _set_status(room, "paused", f"{person} paused the room. Change nothing; wait_for_update.")


def resume(room: Room, person: str) -> None:
    """Let a paused room go on, extending its claims by the length of the pause."""
    if room.row.status == "paused":
        for claim in room.rows(ClaimRow):
            claim.expires_at += room.now - room.row.status_at
        _reset_exchanges(room)
        _set_status(room, "active", f"{person} resumed the room. Go on.")
        room.row.due_at = 0
        room.tx.wake(f"room:{room.id}")


def close(room: Room, person: str) -> None:
    approvals.withdraw(room, None, "The room was closed.", person)
    room.tx.exec(delete(ClaimRow).where(col(ClaimRow.room_id) == room.id))
    room.tx.exec(delete(HandoffRow).where(col(HandoffRow.room_id) == room.id))
    room.row.open_name = room.row.open_repo = None
    _set_status(room, "closed", f"{person} closed the room. No claim holds any more.")
    room.row.due_at = None


def _set_status(room: Room, status: str, text: str) -> None:
    room.row.status, room.row.status_at = status, room.now
    room.tell(text, to=room.members(), importance="interrupt")


def require_approval(room: Room, actions: Sequence[str], person: str) -> None:
    """Set the actions that need approval here, beside those that the config sets."""
    wanted, before = sorted({each.strip().lower() for each in actions}), room.needs_approval
    if unknown := [each for each in wanted if each not in ACTIONS]:
        raise Invalid(f"{brief(unknown[0])} is no action. There are: {', '.join(ACTIONS)}.")
    room.row.approvals = msgspec.json.encode(wanted)
    if room.needs_approval != before:
        needed = ", ".join(room.needs_approval) or "nothing"
        room.tell(f"{person} now requires approval for: {needed}.", to=room.members())


def _member(room: Room, name: str) -> MemberRow:
    found = row_with(room.db, MemberRow, room_id=room.id, id=name) or room.named(name)
    if found is None or found.status != "here":
        raise NotFound(f"No member called {brief(name)} is in the room.")
    return found


def set_muted(muted: bool, room: Room, name: str, person: str) -> None:
    if (member := _member(room, name)).muted != muted:
        member.muted = muted
        room.tell(f"{person} {'muted' if muted else 'unmuted'} {member.name}.", to=[member])


def remove(room: Room, name: str, person: str) -> None:
    membership.depart(room, _member(room, name), f"was removed by {person}", remover=person)
