"""Serves long polls. All who wait in a room share one read and one write for each piece of news."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec import UNSET
from sqlmodel import Session, case, col, update

from forgebot.features.rooms import messages, views
from forgebot.features.rooms.arguments import LONGEST_WAIT_MS, WaitForUpdate
from forgebot.features.rooms.results import Result
from forgebot.features.rooms.room import Room, RoomReader
from forgebot.features.rooms.tables import MemberRow, RoomRow
from forgebot.gateway import Gateway
from forgebot.store.database import StoreUnavailable, Transaction

PAGE = 40


def look(room: Room, me: MemberRow, given: WaitForUpdate) -> Result:
    """Return a member's unread messages, or mark the member as listening if there are none."""
    since = min(me.read_seq if given.since is UNSET else given.since, room.row.seq)
    rows, more = views.after(room, since, PAGE, views.not_by(me))
    reached = rows[-1].seq if more else room.row.seq
    messages.mark_read(me, since, reached)
    is_over = rows or me.mentioned_seq > me.heard_seq or room.row.status == "closed"
    seconds = 0 if is_over else min(given.max_wait_ms, LONGEST_WAIT_MS) / 1000
    me.listening_until = room.now + seconds if seconds else None
    result = messages.page(room.row.status, [views.message(r, me.id) for r in rows], reached, more)
    result.data["timedOut"] = not is_over
    if not is_over:
        result.next_step = "Call wait_for_update again if you still wait for something."
    return result


@dataclass
class News:
    """The messages after one number, read once for all who wait there."""

    since: int
    reached: int
    result: Result
    concerned: str
    """The ids of the members that caused any of it, or are mentioned in it."""
    is_plain: bool
    """True if it fits one page, and so is the same for every member that it does not concern."""
    readers: list[str] = field(default_factory=list)


class Waiters:
    """Shares reads and writes among the members that wake at the same instant."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._next_read: dict[tuple[str, int], asyncio.Task[News | None]] = {}
        self._writes: set[asyncio.Task[None]] = set()
        self._line = asyncio.Lock()

    async def take_turn(self) -> None:
        """Queue behind the other answers, so that the first does not leave with the last."""
        async with self._line:
            await asyncio.sleep(0)

    async def news(self, room_id: str, since: int) -> News | None:
        """Read the messages after `since`, sharing the read with others who ask for the same."""
        if not (read := self._next_read.get((room_id, since))):
            read = self._next_read[room_id, since] = asyncio.create_task(self._read(room_id, since))
        return await asyncio.shield(read)

    async def _read(self, room_id: str, since: int) -> News | None:
        # Whoever comes from now on may have been woken by a change that this read misses.
        del self._next_read[room_id, since]

        def read(db: Session) -> News | None:
            reader = RoomReader(self._gateway, db, db.get_one(RoomRow, room_id))
            if reader.row.seq <= since:
                return None
            rows, more = views.after(reader, since, PAGE)
            status, reached = reader.row.status, reader.row.seq
            result = messages.page(status, [*map(views.message, rows)], reached, False)
            result.data["timedOut"] = False
            concerned = " ".join(f"{row.member_id} {row.mentioned_ids}" for row in rows)
            return News(since, reached, result, concerned, not more)

        return await self._gateway.db.read(read)

    async def deliver(self, news: News, member_id: str) -> Result:
        """Give a member shared news, and then move its cursor. At worst, news is shown twice."""
        if not news.readers:
            self._writes.add(write := asyncio.create_task(self._mark_read(news)))
            write.add_done_callback(self._writes.discard)
        news.readers.append(member_id)
        await self.take_turn()
        return news.result

    async def cursors_stored(self) -> None:
        """Wait until the cursors of earlier answers are in the database."""
        if self._writes:
            await asyncio.wait(self._writes)

    async def _mark_read(self, news: News) -> None:
        await self.take_turn()
        readers, news.readers = news.readers, []

        def mark(tx: Transaction) -> None:
            cursor = col(MemberRow.read_seq)
            moved = case((cursor.between(news.since, news.reached), news.reached), else_=cursor)
            change = update(MemberRow).where(col(MemberRow.id).in_(readers))
            values = {"read_seq": moved, "listening_until": None, "seen_at": time.time()}
            tx.connection().execute(change.values(values))

        with suppress(StoreUnavailable):
            await self._gateway.db.write(mark)
