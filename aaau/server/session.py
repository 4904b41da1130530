"""A running session: a program on a PTY, and the people who watch it and type into it."""

import asyncio
import time
from dataclasses import replace

from aaau.server.audit import Audit
from aaau.server.pty import Pty
from aaau.server.recording import Recording
from aaau.server.settings import Settings
from aaau.server.tracker import Tracker
from aaau.server.typing_log import TypingLog
from aaau.server.viewers import Viewer, Viewers
from aaau.spawn.spawner import Child
from aaau.terminal.emulator import Emulator, Size, fresh_page
from aaau.terminal.keys import is_passive
from aaau.terminal.output import OutputFilter
from aaau.terminal.passwords import PasswordWatch
from aaau.wire import Screen, SessionInfo

_LONE_BYTE_SECONDS = 0.05


class Session:
    def __init__(
        self,
        info: SessionInfo,
        child: Child,
        recording: Recording,
        settings: Settings,
        audit: Audit,
    ) -> None:
        self.info = info
        self.ended = asyncio.Event()
        self.cause: str | None = None
        """Why it ended, unless the program did so itself."""
        self._child = child
        self._audit = audit
        self._typing_log = TypingLog(audit, info.id)
        self._filter = OutputFilter(allow_clipboard=settings.allow_clipboard)
        self._passwords = PasswordWatch()
        self._sizer: Viewer | None = None
        self._release_timer: asyncio.TimerHandle | None = None
        self._open = True
        size = Size(info.columns, info.rows)
        emulator = Emulator(size, light=settings.background == "light")
        self._pty = Pty(child.master, child.slave, on_output=self._output, on_room=self._take_input)
        self._tracker = Tracker(emulator, recording, on_answer=self._answer, on_progress=self._pace)
        self._viewers = Viewers(self._tracker, size, on_ready=self._pace)

    async def run(self) -> Screen:
        """Until every process is gone and every viewer has been sent the rest."""
        self._pace()
        exit_status, cause = await self._child.wait()
        self.cause = self.cause or cause
        self._open = False
        self._pty.close()
        if self._release_timer:
            self._release_timer.cancel()
        self._show(self._filter.finish())
        self._viewers.close()
        self._last_screen = self._tracker.close()
        screen = await asyncio.shield(self._last_screen)
        self.info = replace(
            self.info, running=False, exit_status=exit_status, ended_at=time.time(), viewers=()
        )
        self.record("ended", exit_status=exit_status, cause=self.cause)
        return screen

    async def kill(self, by: str | None) -> None:
        """`by` is a person's name, or None when the server is stopping. The first cause counts."""
        if self._open and not self.cause:
            self.cause = f"{by} killed it" if by else "the server stopped"
            self.info = replace(self.info, killed_by=by)
            self._child.end()
        await self.ended.wait()

    async def screen(self) -> Screen:
        return await asyncio.shield(self._tracker.screen() if self._open else self._last_screen)

    async def settle(self) -> None:
        await asyncio.shield(self._tracker.settle() if self._open else self._last_screen)

    def record(self, event: str, **fields: object) -> None:
        self._typing_log.flush()
        self._audit.record(event, session=self.info.id, **fields)

    def welcome(self, starter: Viewer) -> None:
        """Before any output. The banner is part of the screen, so positions agree everywhere."""
        banner = f"session {self.info.id}; Ctrl-] d detaches"
        self._add(starter)
        self._sizer = starter
        if window := starter.channel.window:
            starter.channel.write(fresh_page(window))
            self._show(f"aaau: {banner}\r\n".encode())
        else:
            starter.channel.say(banner)

    def join(self, viewer: Viewer) -> None:
        self._add(viewer)
        if self._open:
            self._viewers.paint(viewer, joining=True)

    def leave(self, viewer: Viewer) -> None:
        if viewer in self._viewers.all:
            self._viewers.all.remove(viewer)
            self._count_viewers()
            self.record("left", who=viewer.name)
        viewer.left.set()

    def receive(self, viewer: Viewer, data: bytes) -> None:
        data, detaching = viewer.detach_key.feed(data)
        if data and viewer.may_type and self._open and not viewer.left.is_set():
            if not is_passive(data):
                self._type(viewer, data)
            elif viewer is self._sizer:
                self._pty.write(data)
            if self._pty.is_full:
                viewer.channel.set_reading(False)
        if detaching:
            self.leave(viewer)

    def end_input(self, *, mid_line: bool) -> None:
        """Ctrl-D ends input only at the start of a line."""
        self._pty.write(b"\x04\x04" if mid_line else b"\x04")

    def window_changed(self, viewer: Viewer) -> None:
        if not self._open or viewer.left.is_set():
            return
        if viewer is self._sizer:
            self._resize_to(viewer)
        else:
            self._viewers.refit(viewer)

    def _add(self, viewer: Viewer) -> None:
        self._viewers.all.append(viewer)
        self._count_viewers()
        self.record("joined", who=viewer.name, readonly=not viewer.may_type)

    def _count_viewers(self) -> None:
        if self.info.running:
            names = tuple(viewer.name for viewer in self._viewers.all)
            self.info = replace(self.info, viewers=names)

    def _type(self, viewer: Viewer, data: bytes) -> None:
        if viewer is not self._sizer:
            self._sizer = viewer
            if self._resize_to(viewer):
                self._viewers.refit(viewer)  # It has wrapped and scrolled at edges of its own.
        if viewer.name != self.info.typist:
            self.info = replace(self.info, typist=viewer.name)
        flags = self._pty.local_flags  # Once it has the last key, a prompt turns echo back on.
        self._pty.write(data)
        self._typing_log.add(viewer.name, data, secret=self._passwords.is_secret(data, flags))

    def _resize_to(self, viewer: Viewer) -> bool:
        """Whether the size changed."""
        size = viewer.channel.window
        if not size or size == self._viewers.size:
            return False
        self.info = replace(self.info, columns=size.columns, rows=size.rows)
        self._tracker.resize(size)
        self._viewers.resize(size)
        self._pty.resize(size)
        self.record("resized", who=viewer.name, columns=size.columns, rows=size.rows)
        return True

    def _take_input(self) -> None:
        for viewer in list(self._viewers.all):
            viewer.channel.set_reading(True)

    def _answer(self, answer: bytes) -> None:
        if not self._pty.is_full:  # A program that asks and never reads must not fill memory.
            self._pty.write(answer)

    def _output(self, data: bytes) -> None:
        self._show(*self._filter.feed(data))
        self._pace()
        if self._release_timer:
            self._release_timer.cancel()
            self._release_timer = None
        if self._filter.holds_one_byte:
            self._release_timer = asyncio.get_running_loop().call_later(
                _LONE_BYTE_SECONDS, lambda: self._show(self._filter.release())
            )

    def _show(self, shown: bytes, emulated: bytes | None = None) -> None:
        if shown:
            self._viewers.send(shown)
            self._passwords.saw_output(shown)
        if shown or emulated:
            self._tracker.add(shown, emulated or shown)

    def _pace(self) -> None:
        self._pty.set_reading(not (self._viewers.is_waiting or self._tracker.is_full))
