"""A running session: a program on a PTY, and the people who watch it and type into it."""

import asyncio
import time
from dataclasses import replace

from aaau.server.audit import AuditLog, TypingLog
from aaau.server.pty import Pty
from aaau.server.recording import Recording
from aaau.server.settings import MIB, Settings
from aaau.server.tracker import ScreenTracker
from aaau.server.viewers import Viewer, Viewers
from aaau.spawn.spawner import Child
from aaau.terminal.emulator import Emulator, Size, scroll_clear
from aaau.terminal.keys import is_passive
from aaau.terminal.output import OutputFilter
from aaau.terminal.passwords import PasswordDetector
from aaau.terminal.pastes import MAX_PASTE_BYTES, PASTE_END
from aaau.wire import Screen, SessionInfo

_LONE_BYTE_SECONDS = 0.05
_PASTE_REMINDER_SECONDS = 2
_UNFINISHED_PASTE = "waiting for the end of your paste; Ctrl-C discards it"


class Session:
    """Connects one program's PTY to its viewers, emulator, recording and audit log."""

    def __init__(
        self,
        info: SessionInfo,
        child: Child,
        recording: Recording,
        settings: Settings,
        audit: AuditLog,
    ) -> None:
        self.info = info
        self.ended = asyncio.Event()
        self.cause: str | None = None
        """Why it ended, unless the program did so itself."""
        self._child = child
        self._audit = audit
        self._typing_log = TypingLog(audit, info.id)
        self._filter = OutputFilter(allow_clipboard=settings.allow_clipboard)
        self._passwords = PasswordDetector()
        self._size_owner: Viewer | None = None
        self._release_timer: asyncio.TimerHandle | None = None
        self._open = True
        size = Size(info.columns, info.rows)
        emulator = Emulator(size, light=settings.background == "light")
        self._pty = Pty(
            child.master, child.slave, on_output=self._output, on_room=self._resume_input
        )
        self._tracker = ScreenTracker(
            emulator, recording, on_answer=self._answer, on_progress=self._throttle_output
        )
        self._viewers = Viewers(self._tracker, size, on_ready=self._throttle_output)

    async def run(self) -> Screen:
        """Relay the session until every process is gone and viewers have been sent the rest.

        Returns the last screen.
        """
        self._throttle_output()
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
            self.info,
            running=False,
            exit_status=exit_status,
            ended_at=time.time(),
            viewers=(),
            limit=self._child.limit,
        )
        self.record("ended", exit_status=exit_status, cause=self.cause)
        return screen

    async def kill(self, by: str | None) -> None:
        """End the session and wait until it is over.

        `by` is a person's name, or None when the server is stopping. The first cause counts.
        """
        if self._open and not self.cause:
            self.cause = f"{by} killed it" if by else "the server stopped"
            self.info = replace(self.info, killed_by=by)
            self._child.end()
        await self.ended.wait()

    async def screen(self) -> Screen:
        return await asyncio.shield(self._tracker.screen() if self._open else self._last_screen)

    async def flush_recording(self) -> None:
        """Wait until all output so far is in the recording."""
        await asyncio.shield(self._tracker.flush_recording() if self._open else self._last_screen)

    def record(self, event: str, **fields: object) -> None:
        """Write an event of this session to the audit log, after any typing that came before."""
        self._typing_log.flush()
        self._audit.record(event, session=self.info.id, **fields)

    def add_starter(self, starter: Viewer) -> None:
        """Add the viewer who started the session, before there is any output.

        The banner becomes part of the screen, so that positions agree for every viewer.
        """
        banner = f"session {self.info.id}; Ctrl-] d detaches"
        self._add(starter)
        self._size_owner = starter
        if window := starter.channel.window:
            starter.channel.write(scroll_clear(window))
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
        if viewer.paste_reminder:
            viewer.paste_reminder.cancel()
        viewer.left.set()

    def receive(self, viewer: Viewer, data: bytes) -> None:
        """Handle a viewer's input: detach it, or pass its keys to the program if it may type."""
        data, detaching = viewer.detach_key.feed(data)
        if data and viewer.may_type and self._open and not viewer.left.is_set():
            self._take_keys(viewer, self._collect_pastes(viewer, data))
        if detaching:
            self.leave(viewer)

    def end_input(self, viewer: Viewer, *, send_eof: bool, mid_line: bool) -> None:
        """Handle the end of piped input: complete a paste that it left open, and pass the end on.

        Ctrl-D ends input only at the start of a line, so it may take two.
        """
        if viewer.pastes.is_open:
            self.receive(viewer, PASTE_END)
        if send_eof:
            self._pty.write(b"\x04\x04" if mid_line else b"\x04")

    def window_changed(self, viewer: Viewer) -> None:
        if not self._open or viewer.left.is_set():
            return
        if viewer is self._size_owner:
            self._resize_to(viewer)
        else:
            self._viewers.repaint(viewer)

    def _add(self, viewer: Viewer) -> None:
        self._viewers.all.append(viewer)
        self._count_viewers()
        self.record("joined", who=viewer.name, readonly=not viewer.may_type)

    def _count_viewers(self) -> None:
        if self.info.running:
            names = tuple(viewer.name for viewer in self._viewers.all)
            self.info = replace(self.info, viewers=names)

    def _collect_pastes(self, viewer: Viewer, data: bytes) -> bytes:
        """Return the input less any unfinished paste, and say so if that stays unfinished."""
        data, too_long = viewer.pastes.feed(data)
        if too_long:
            viewer.notify(f"the paste was dropped: the limit is {MAX_PASTE_BYTES // MIB} MiB")
        if viewer.paste_reminder:
            viewer.paste_reminder.cancel()
            viewer.paste_reminder = None
        if viewer.pastes.is_open and viewer.channel.window:
            viewer.paste_reminder = asyncio.get_running_loop().call_later(
                _PASTE_REMINDER_SECONDS, viewer.notify, _UNFINISHED_PASTE
            )
        return data

    def _take_keys(self, viewer: Viewer, data: bytes) -> None:
        """Queue input for the program.

        A pipe waits for a program that reads slowly. A terminal is always read, or the detach key
        would be stuck behind a paste, so past a limit its input is dropped.
        """
        if not data:
            return
        was_losing = viewer.is_losing_input
        is_terminal = viewer.channel.window is not None
        viewer.is_losing_input = is_terminal and self._pty.unread_bytes > MAX_PASTE_BYTES
        if viewer.is_losing_input:
            if not was_losing:
                viewer.notify("the program is not reading, so input is dropped; Ctrl-] d detaches")
        elif not is_passive(data):
            self._type(viewer, data)
        elif viewer is self._size_owner:
            self._pty.write(data)
        if self._pty.is_full and not is_terminal:
            viewer.channel.set_reading(False)

    def _type(self, viewer: Viewer, data: bytes) -> None:
        """Pass keys to the program and the audit log. The typist's window sets the size."""
        if viewer is not self._size_owner:
            self._size_owner = viewer
            if self._resize_to(viewer):
                self._viewers.repaint(viewer)  # It has wrapped and scrolled at edges of its own.
        if viewer.name != self.info.typist:
            self.info = replace(self.info, typist=viewer.name)
        flags = self._pty.local_flags  # Once it has the last key, a prompt turns echo back on.
        self._pty.write(data)
        self._typing_log.add(viewer.name, data, secret=self._passwords.is_secret(data, flags))

    def _resize_to(self, viewer: Viewer) -> bool:
        """Resize the session to a viewer's window, and return whether the size changed."""
        size = viewer.channel.window
        if not size or size == self._viewers.size:
            return False
        self.info = replace(self.info, columns=size.columns, rows=size.rows)
        self._tracker.resize(size)
        self._viewers.resize(size)
        self._pty.resize(size)
        self.record("resized", who=viewer.name, columns=size.columns, rows=size.rows)
        return True

    def _resume_input(self) -> None:
        for viewer in list(self._viewers.all):
            viewer.channel.set_reading(True)

    def _answer(self, answer: bytes) -> None:
        """Give the program the emulator's answer to a query."""
        if not self._pty.is_full:  # A program that asks and never reads must not fill memory.
            self._pty.write(answer)

    def _output(self, data: bytes) -> None:
        self._show(*self._filter.feed(data))
        self._throttle_output()
        if self._release_timer:
            self._release_timer.cancel()
            self._release_timer = None
        if self._filter.holds_one_byte:
            self._release_timer = asyncio.get_running_loop().call_later(
                _LONE_BYTE_SECONDS, lambda: self._show(self._filter.release())
            )

    def _show(self, shown: bytes, emulated: bytes | None = None) -> None:
        """Send output to the viewers, the recording and the emulator."""
        if shown:
            self._viewers.send(shown)
            self._passwords.saw_output(shown)
        if shown or emulated:
            self._tracker.add(shown, emulated or shown)

    def _throttle_output(self) -> None:
        """Read the program's output only while the viewers and the emulator keep up."""
        self._pty.set_reading(not (self._viewers.is_waiting or self._tracker.is_full))
