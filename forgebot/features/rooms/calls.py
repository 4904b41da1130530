"""Carries out a call of a room's tool, however it came: finds the member, commits, and waits."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from sqlmodel import Session

from forgebot.features.rooms import arguments, keys, membership, messages, tools, waiting
from forgebot.features.rooms.arguments import Arguments, JoinSession, RequestApproval, WaitForUpdate
from forgebot.features.rooms.results import Json, Result, RoomError
from forgebot.features.rooms.room import Room, topic
from forgebot.features.rooms.tables import ApprovalRow, MemberRow
from forgebot.features.rooms.tools import Tool
from forgebot.gateway import Gateway
from forgebot.runs import inbox
from forgebot.store.database import StoreUnavailable, Transaction
from forgebot.store.lookups import row_with
from forgebot.store.tables import RunRow, ThreadRow


@dataclass(frozen=True)
class ToolCaller:
    """The sender of a tool call: a run, or an outside client."""

    until_gone: Callable[[], Awaitable[object]]
    """Returns when the client drops this request."""
    run_id: str | None = None
    key: str | None = None
    """An outside client's key. It opens nothing until the client joins with it."""


@dataclass(frozen=True)
class _Membership:
    """The room and the member that a call was found to come from."""

    room_id: str
    member_id: str
    caller: ToolCaller


def _not_joined() -> RoomError:
    advice = "Call join_session. Unless you are a forgebot run, it takes your user's secret."
    return RoomError("not_joined", "You are not in a room.", advice)


def member_for_run(gateway: Gateway, tx: Transaction, run_id: str) -> MemberRow | None:
    """Return a live run's member, entering it now if the room is younger than the run."""
    if (row := tx.get(RunRow, run_id)) is None:
        return None  # The gateway's own push has no run.
    run = inbox.state_of(thread := tx.get_one(ThreadRow, row.thread_id)).run
    return membership.attend(gateway, tx, thread, run) if run and run.id == run_id else None


class Calls:
    """Runs tool calls for every room."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._db = gateway, gateway.db
        self.waiters = waiting.Waiters(gateway)

    async def call(self, caller: ToolCaller, name: str, given: Json) -> Result:
        """Parse the arguments of the tool `name`, and carry it out."""
        return await self.use(caller, *tools.parse(name, given))

    async def use(self, caller: ToolCaller, tool: Tool, given: Arguments) -> Result:
        """Carry out a tool whose arguments are parsed, waiting if the tool is one that waits."""
        await self.waiters.cursors_stored()
        try:
            if isinstance(given, JoinSession) and not caller.run_id:
                return await self._join(caller, tool, given)
            place = await self._membership(caller, given.session_id.strip())
            if isinstance(given, WaitForUpdate):
                return await self._wait(place, tool, given)
            if isinstance(given, RequestApproval):
                return await self._await_approval(place, tool, given)
            return await self._carry_out(place, tool, given)
        except StoreUnavailable:
            advice = "Nothing was changed. Call again in a moment."
            raise RoomError("unavailable", "The database is unavailable.", advice) from None

    async def hang_up(self, key: str) -> None:
        """Forget a client's key. Its claims stand for the next client to join under its name."""
        if found := await self._db.read(lambda db: _by_key(db, key)):

            def forget(tx: Transaction) -> None:
                room = Room(self._gateway, tx, found.room_id)
                if me := _by_key(tx, key):
                    me.key_digest = me.listening_until = None
                    room.touch()

            await self._db.write(forget)

    async def _membership(self, caller: ToolCaller, session_id: str) -> _Membership:
        """Find the member that makes a call, or raise `RoomError`."""
        if keys.is_a("member", session_id) and not caller.run_id:
            caller, session_id = replace(caller, key=session_id), ""
        run_id, key = caller.run_id, caller.key

        def look(db: Session) -> MemberRow | None:
            me = _by_key(db, key) if key else membership.of_run(db, run_id)
            # A run has no secret, but a guide may tell it to give one.
            is_given = keys.is_a("room", session_id) if run_id else session_id
            if me and is_given and keys.secret_of(db, session_id).room_id != me.room_id:
                advice = "Leave sessionId out. Only an outside agent can switch, with join_session."
                raise RoomError("wrong_room", "That secret is not of the room you are in.", advice)
            return me

        me = await self._db.read(look)
        if me is None and run_id:
            me = await self._db.write(lambda tx: member_for_run(self._gateway, tx, run_id))
            if me is None:
                raise RoomError("no_room", "This run is in no room.", "Work on without one.")
        if me is None:
            raise _not_joined()
        return _Membership(me.room_id, me.id, caller)

    async def _carry_out(self, place: _Membership, tool: Tool, given: Arguments) -> Result:
        """Run a tool in one transaction, after checking that its caller is still a member."""

        def change(tx: Transaction) -> Result:
            room = Room(self._gateway, tx, place.room_id)
            me, run_id, key = room.member(place.member_id), place.caller.run_id, place.caller.key
            if me.status == "removed":
                raise membership.removed()
            if me.run_id != run_id or me.key_digest != (key and keys.digest(key)):
                raise _not_joined()
            if isinstance(given, JoinSession):
                membership.describe(room, me, given)
                if me.status == "left" and not tx.get_one(RunRow, run_id).ended_at:
                    membership.enter(room, me)
            if me.status != "here":
                raise _not_joined()
            return _answer(room, me, tool, given)

        return await self._db.write(change)

    async def _join(self, caller: ToolCaller, tool: Tool, given: JoinSession) -> Result:
        key = caller.key or keys.new("member")
        # In a read first, so that a stranger's guesses never hold up a writer.
        secret, earlier = await self._db.read(
            lambda db: (keys.secret_of(db, given.session_id), _by_key(db, key))
        )

        def change(tx: Transaction) -> Result:
            switched = False
            if earlier and earlier.room_id != secret.room_id:
                old = Room(self._gateway, tx, earlier.room_id)
                former = old.member(earlier.id)
                if switched := former.status == "here":
                    membership.depart(old, former, "left")
                former.key_digest = None
                tx.flush()
            room = Room(self._gateway, tx, secret.room_id)
            secret_id = keys.secret_of(tx, given.session_id).id
            me = membership.join(room, secret_id, keys.digest(key), given)
            result = _answer(room, me, tool, given)
            if switched:
                warning = "⚠ Room switch: you have left your earlier room, and your claims there."
                result.summary = f"{warning}\n{result.summary}"
            if not caller.key:
                result.data["memberKey"] = key
                result.next_step = f"Give sessionId {key} in every call. It says who you are."
            return result

        return await self._db.write(change)

    async def _wait(self, place: _Membership, tool: Tool, given: WaitForUpdate) -> Result:
        """Carry out `wait_for_update`, until there is news, time runs out or the client goes."""
        deadline = time.monotonic() + arguments.seconds_to_wait(given.max_wait_ms)
        with self._db.listen(topic(place.room_id)) as changed, _hang_up(place.caller) as gone:
            while True:
                left = 0 if self._gateway.closing else max(deadline - time.monotonic(), 0)
                given.max_wait_ms = int(left * 1000)
                result = await self._carry_out(place, tool, given)
                if not (result.data["timedOut"] and given.max_wait_ms):
                    return result
                since = given.since = result.data["latestSeq"]
                news = None
                with suppress(TimeoutError):
                    async with asyncio.timeout(left):
                        while not (news or self._gateway.closing):
                            await changed.wait()
                            changed.clear()
                            news = await self.waiters.news(place.room_id, since)
                if gone.done():
                    return result  # So that nothing counts as read.
                if news and news.is_plain and place.member_id not in news.concerned:
                    return await self.waiters.deliver(news, place.member_id)

    async def _await_approval(
        self, place: _Membership, tool: Tool, given: RequestApproval
    ) -> Result:
        with self._db.listen("questions") as changed, _hang_up(place.caller) as gone:
            tool = tools.APPROVAL_AGAIN if given.approval_id else tool
            result = await self._carry_out(place, tool, given)
            name = given.approval_id = result.data["approvalId"]
            if result.data["status"] != "pending" or "interrupts" in result.data:
                return result
            with suppress(TimeoutError):
                async with asyncio.timeout(arguments.seconds_to_wait(given.max_wait_ms)):
                    while not self._gateway.closing:
                        await changed.wait()
                        changed.clear()
                        if await self._db.read(lambda db: db.get_one(ApprovalRow, name).decided_at):
                            break
            if gone.done():
                return result
        return await self._carry_out(place, tools.APPROVAL_AGAIN, given)


@contextmanager
def _hang_up(caller: ToolCaller) -> Iterator[asyncio.Future[object]]:
    """Yield a future that finishes when the client drops its request."""
    watcher = asyncio.ensure_future(caller.until_gone())
    try:
        yield watcher
    finally:
        watcher.cancel()


def _by_key(db: Session, key: str) -> MemberRow | None:
    return row_with(db, MemberRow, key_digest=keys.digest(key))


def _answer(room: Room, me: MemberRow, tool: Tool, given: Arguments) -> Result:
    """Run a tool if the room allows it now, and put the member's new mentions before its result."""
    tools.admit(room, me, tool.kind)
    result = tool.carry_out(room, me, given)
    if tool.kind != "peek":
        messages.add_interrupts(room, me, result)
    return result
