"""All sessions, running and ended: starting, finding and killing them."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import BinaryIO

from aaau.errors import BridgeRefused
from aaau.server import names
from aaau.server.access import Person
from aaau.server.archive import Archive
from aaau.server.audit import AuditLog
from aaau.server.launcher import Launcher
from aaau.server.recording import Recording
from aaau.server.session import Session
from aaau.server.settings import MIB, Settings
from aaau.server.viewers import Viewer
from aaau.terminal.emulator import Size
from aaau.wire import Screen, SessionInfo, Start

DETACHED_SIZE = Size(80, 24)
RECENTLY_ENDED = 200


class Sessions:
    """The server's sessions, with the checks of who may do what to them."""

    def __init__(
        self, settings: Settings, launcher: Launcher, archive: Archive, audit: AuditLog
    ) -> None:
        self.running: dict[str, Session] = {}
        self._settings = settings
        self._launcher = launcher
        self._archive = archive
        self._audit = audit
        self._starting: dict[str, asyncio.Task[Session]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._closing = False

    def new_id(self) -> str:
        while self.get(id := secrets.token_hex(4)) or id in self._starting:
            pass
        return id

    def get(self, id: str) -> SessionInfo | None:
        return self.running[id].info if id in self.running else self._archive.ended.get(id)

    def resolve(self, wanted: str) -> SessionInfo:
        return names.resolve(wanted, [*self._archive.ended.values(), *self.list_running()])

    def list_running(self) -> list[SessionInfo]:
        return [session.info for session in self.running.values()]

    def list_recent(self) -> list[SessionInfo]:
        ended = sorted(self._archive.ended.values(), key=lambda info: info.ended_at or 0)
        listed = [*ended[-RECENTLY_ENDED:], *self.list_running()]
        return sorted(listed, key=lambda info: info.started_at)

    async def changes(self) -> AsyncIterator[None]:
        """Yield at once, and then whenever a session has started or ended."""
        while True:
            changed = self._changed
            yield
            await changed.wait()

    async def start_once(self, person: Person, request: Start, handover: bytes) -> SessionInfo:
        """Start a session, or return the one that has, or had, the request's id."""
        await self.wait_for_start(request.id)
        if known := self.get(request.id):
            person.check_may_manage(known.owner)
            return known
        return (await self.start(person, request, handover=handover)).info

    async def start(
        self,
        person: Person,
        request: Start,
        *,
        handover: bytes | None = None,
        starter: Viewer | None = None,
    ) -> Session:
        person.check_may_start()
        names.check_id(request.id)
        names.check_names(request.name, request.aliases)
        names.check_command(request.command, request.env)
        if self._closing:
            raise BridgeRefused("limit", "the server is stopping, and takes none until it is back")
        if len(self.running) + len(self._starting) >= (limit := self._settings.limits.sessions):
            advice = "end one with `aaau kill`, or raise limits.sessions"
            raise BridgeRefused("limit", f"the limit of {limit} sessions is reached: {advice}")
        # It runs to its end even if the client goes, or a program would be left with no session.
        launch = asyncio.create_task(self._launch(person, request, handover, starter))
        self._starting[request.id] = launch
        return await asyncio.shield(launch)

    async def wait_for_start(self, id: str) -> None:
        while id in self._starting:
            await asyncio.wait([self._starting[id]])

    async def kill(self, person: Person, id: str) -> None:
        person.check_may_start()
        await self.wait_for_start(id)
        if session := self.running.get(id):
            person.check_may_manage(session.info.owner)
            session.record("killed", who=person.name)
            await session.kill(by=person.name)

    def alias(self, person: Person, id: str, aliases: Sequence[str]) -> None:
        info = self._known(id)
        person.check_may_manage(info.owner)
        info = replace(info, aliases=tuple(dict.fromkeys([*info.aliases, *aliases])))
        names.check_names(info.name, info.aliases)
        if id in self.running:
            self.running[id].info = info
        self._archive.save(info)

    async def screen(self, id: str) -> Screen:
        if session := self.running.get(self._known(id).id):
            return await session.screen()
        return self._archive.last_screen(id)

    async def open_recording(self, person: Person, id: str) -> BinaryIO:
        if session := self.running.get(self._known(id).id):
            await session.flush_recording()
        self._audit.record("replayed", who=person.name, session=id)
        try:
            return self._archive.recording(id).open("rb")
        except FileNotFoundError:
            message = f"the recording of {id} was removed to make room: see [retention]"
            raise BridgeRefused("unknown_session", message) from None

    async def close(self) -> None:
        """Refuse new sessions, and end those that run."""
        self._closing = True
        await asyncio.gather(*self._starting.values(), return_exceptions=True)
        await asyncio.gather(*(each.kill(by=None) for each in self.running.values()))

    def _known(self, id: str) -> SessionInfo:
        if not (info := self.get(id)):
            raise names.unknown(id)
        return info

    async def _launch(
        self, person: Person, request: Start, handover: bytes | None, starter: Viewer | None
    ) -> Session:
        size = (starter and starter.channel.window) or DETACHED_SIZE
        info = SessionInfo(
            id=request.id,
            name=request.name,
            owner=person.name,
            command=request.command,
            running=True,
            exit_status=None,
            started_at=time.time(),
            aliases=request.aliases,
            columns=size.columns,
            rows=size.rows,
        )
        try:
            session = await self._spawn(request, info, size, handover)
        except OSError as error:
            raise BridgeRefused("limit", f"the server cannot start a session: {error}") from None
        finally:
            del self._starting[info.id]
        self.running[info.id] = session
        session.record("started", who=person.name, name=info.name, command=info.command)
        if starter and not starter.left.is_set():
            session.add_starter(starter)
        task = asyncio.create_task(self._run_and_archive(session))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        self._notify_change()
        return session

    async def _spawn(
        self, request: Start, info: SessionInfo, size: Size, handover: bytes | None
    ) -> Session:
        max_bytes = self._settings.retention.recording_mib * MIB
        recording = Recording(self._archive.recording(info.id), info, max_bytes)
        try:
            if recording.is_truncated:
                raise OSError("its recording cannot be written")
            self._archive.save(info)  # First, so that no crash lets this id run twice.
            child = await self._launcher.spawn(request, size, handover)
        except BaseException:
            recording.close()
            self._archive.forget(info.id)
            raise
        return Session(info, child, recording, self._settings, self._audit)

    async def _run_and_archive(self, session: Session) -> None:
        try:
            screen = await session.run()
            self._archive.save_ended(session.info, screen)
        finally:
            del self.running[session.info.id]
            session.ended.set()
            self._notify_change()

    def _notify_change(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
