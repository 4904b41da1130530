"""Reads and changes one room within a transaction."""

import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

import msgspec
from sqlmodel import Session, select

from forgebot.config.settings import Policy
from forgebot.features.rooms import steering
from forgebot.features.rooms.results import RoomError, brief
from forgebot.features.rooms.tables import ClaimRow, MemberRow, RoomMessageRow, RoomRow
from forgebot.gateway import Gateway
from forgebot.intake.cleaning import visible
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.lookups import row_with, rows_with

T = TypeVar("T")
SYSTEM, OVERSEER, EVERYONE = "room", "overseer", "all"


def topic(room_id: str) -> str:
    """Name the topic on which a room's changes are announced."""
    return f"room:{room_id}"


def any_exist(db: Session) -> bool:
    return db.exec(select(RoomRow.id).limit(1)).first() is not None


def of_repo(db: Session, forge: str, repo_id: str) -> RoomRow | None:
    """Return a repository's open room, or None."""
    return row_with(db, RoomRow, open_repo=f"{forge}/{repo_id}")


def new_id(prefix: str) -> str:
    return f"{prefix}_{inbox.new_id(10)}"


class RoomReader:
    """Reads one room's rows."""

    def __init__(self, gateway: Gateway, db: Session, row: RoomRow) -> None:
        self.gateway, self.db, self.row, self.id = gateway, db, row, row.id
        self.now = time.time()

    def rows(self, table: type[T], **wanted: object) -> Sequence[T]:
        return rows_with(self.db, table, room_id=self.id, **wanted)

    def find(self, table: type[T], name: str, noun: str) -> T:
        """Find a row of this room by its id, or raise a `RoomError` that calls it a `noun`."""
        if row := row_with(self.db, table, room_id=self.id, id=name.strip()):
            return row
        problem = f'This room has no {noun} "{brief(name)}".'
        raise RoomError("not_found", problem, "Call get_room_state for the current ids.")

    def members(self) -> list[MemberRow]:
        return sorted(self.rows(MemberRow, status="here"), key=lambda member: member.joined_at)

    def member(self, member_id: str) -> MemberRow:
        return self.db.get_one(MemberRow, member_id)

    def named(self, name: str) -> MemberRow | None:
        return row_with(self.db, MemberRow, room_id=self.id, folded_name=name.casefold())

    @property
    def lease_time(self) -> float:
        """The time that claims expire by. It stands still in a pause, when none can renew."""
        return self.row.status_at if self.row.status == "paused" else self.now

    def claims(self) -> list[ClaimRow]:
        live = (claim for claim in self.rows(ClaimRow) if claim.expires_at > self.lease_time)
        return sorted(live, key=lambda claim: claim.pattern)

    @cached_property
    def policy(self) -> Policy:
        forge, repo_id = self.row.forge, self.row.repo_id
        if forge and repo_id:
            return self.gateway.policy(self.db, forge, repo_id)
        return self.gateway.settings.runs

    @property
    def needs_approval(self) -> list[str]:
        return sorted({*self.policy.room_approvals, *msgspec.json.decode(self.row.approvals)})

    def plain(self, text: str) -> str:
        """Remove hidden characters and secrets. All text from members goes through this."""
        return self.gateway.mask(visible(text)).strip()

    def line(self, text: str) -> str:
        """Clean text as `plain` does, and put it on one line."""
        return " ".join(self.plain(text).split())


class Room(RoomReader):
    """Changes one room. It holds the lock on the room's row, so that changes take turns."""

    def __init__(self, gateway: Gateway, tx: Transaction, room_id: str) -> None:
        own = select(RoomRow).where(RoomRow.id == room_id).with_for_update()
        row = tx.exec(own.execution_options(populate_existing=True)).one()
        super().__init__(gateway, tx, row)
        self.tx = tx

    def touch(self) -> None:
        """Tell everyone who waits on this room that it has changed."""
        self.tx.announce(topic(self.id))

    def tell(
        self,
        text: str,
        cause: MemberRow | None = None,
        to: Sequence[MemberRow] = (),
        **more: Any,
    ) -> RoomMessageRow:
        """Post news in the room's own name."""
        return self.post("system", SYSTEM, text, cause, to, **more)

    def post(
        self,
        kind: str,
        author: str,
        text: str,
        member: MemberRow | None,
        to: Sequence[MemberRow],
        **more: Any,
    ) -> RoomMessageRow:
        """Add a message, and steer the runs that it mentions. Every message goes through this."""
        to = list({each.id: each for each in to if each is not member}.values())
        if member and member.read_seq == self.row.seq:
            member.read_seq += 1
        self.row.seq += 1
        message = RoomMessageRow(
            room_id=self.id,
            seq=self.row.seq,
            kind=kind,
            member_id=member.id if member else None,
            author=author,
            at=self.now,
            text=text,
            mentioned_ids=" ".join(each.id for each in to),
            mentioned_names=msgspec.json.encode([each.name for each in to]),
            **more,
        )
        self.tx.add(message)
        for each in to:
            each.mentioned_seq = message.seq
            steering.steer(self.tx, each, message)
        self.touch()
        return message

    def count_exchange(self, member: MemberRow) -> None:
        """Count a message to another agent, and refuse it past the room's cap.

        Two agents could otherwise keep each other talking for ever.
        """
        if member.exchanges >= (most := self.policy.room_max_exchanges):
            raise RoomError(
                "exchange_cap",
                f"You have addressed other agents {most} times since a person last wrote here.",
                "Go on with your own work, or write to @overseer and wait_for_update.",
            )
        member.exchanges += 1
