"""Sends a session's output to its viewers, and keeps a slow one from holding up the rest.

A viewer that falls behind is waited for briefly. Then it is skipped, and once it has caught up it
is given the current screen in place of what it missed.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from aaau.server.channel import HIGH_WATER_BYTES, POLL_SECONDS, Channel
from aaau.server.tracker import ScreenTracker
from aaau.terminal.emulator import Size
from aaau.terminal.keys import DetachKey
from aaau.terminal.pastes import PasteBuffer

PATIENCE_SECONDS = 0.2
PATIENCE_ALONE_SECONDS = 2.0
"""How long to wait when every viewer is behind, so that only the program is held up."""
_CAUGHT_UP_BYTES = 64 * 1024
_SKIPPED_POLL_SECONDS = 0.05


@dataclass(eq=False)
class Viewer:
    """One client that is attached to a session."""

    channel: Channel
    may_type: bool
    left: asyncio.Event = field(default_factory=asyncio.Event)
    detach_key: DetachKey = field(default_factory=DetachKey)
    pastes: PasteBuffer = field(default_factory=PasteBuffer)
    paste_reminder: asyncio.TimerHandle | None = None
    is_losing_input: bool = False
    skipped_bytes: int | None = None
    """How much output it has missed. None unless it is being skipped."""
    held: list[bytes] | None = None
    """Output that must follow the screen that is being drawn for it. None at other times."""
    wants_paint: bool = False

    @property
    def name(self) -> str:
        return self.channel.person.name

    def notify(self, text: str) -> None:
        """Tell this viewer alone, over the top row of its terminal or on standard error."""
        if window := self.channel.window:
            self.channel.write(_top_row(text, window))
        else:
            self.channel.say(text)


class Viewers:
    """The viewers of one session."""

    def __init__(self, tracker: ScreenTracker, size: Size, on_ready: Callable[[], None]) -> None:
        self.all: list[Viewer] = []
        self.size = size
        self._tracker = tracker
        self._on_ready = on_ready
        self._loop = asyncio.get_running_loop()
        self._waiting_since: float | None = None
        self._backlogs: dict[Viewer, int] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False

    @property
    def is_waiting(self) -> bool:
        """Whether the program's output is held up for a slow viewer."""
        return self._waiting_since is not None

    def send(self, data: bytes) -> None:
        behind = False
        for viewer in self.all:
            if viewer.skipped_bytes is not None:
                viewer.skipped_bytes += len(data)
            elif viewer.held is not None:
                viewer.held.append(data)
            else:
                viewer.channel.write(data)
                behind = behind or viewer.channel.backlog > HIGH_WATER_BYTES
        if behind and not self.is_waiting:
            self._waiting_since = self._loop.time()
            self._backlogs = {viewer: viewer.channel.backlog for viewer in self.all}
            self._schedule_check(POLL_SECONDS)

    def paint(self, viewer: Viewer, *, joining: bool = False) -> None:
        """Show `viewer` the current screen, then carry on from there."""
        if viewer.held is not None:
            viewer.wants_paint = True
        elif viewer.channel.backlog > HIGH_WATER_BYTES and not self._closed:
            viewer.skipped_bytes = viewer.skipped_bytes or 0
            self._schedule_check(_SKIPPED_POLL_SECONDS)
        else:
            if viewer.skipped_bytes and not viewer.channel.window:
                viewer.channel.say(f"skipped {viewer.skipped_bytes} bytes that were read too late")
            viewer.held, viewer.skipped_bytes, viewer.wants_paint = [], None, False
            paint = self._tracker.paint(viewer.channel.window or self.size, joining=joining)
            paint.add_done_callback(lambda done: self._painted(viewer, done))

    def resize(self, size: Size) -> None:
        old, self.size = self.size, size
        for viewer in self.all:
            window = viewer.channel.window
            if window and not (window.holds(old) and window.holds(size)):
                self.repaint(viewer)

    def repaint(self, viewer: Viewer) -> None:
        """Draw the screen again for a viewer, unless it is being skipped."""
        if viewer.skipped_bytes is None and not self._closed:
            self.paint(viewer)

    def close(self) -> None:
        """Stop waiting for slow viewers, and give the last screen to those that were skipped."""
        self._closed = True
        if self._timer:
            self._timer.cancel()
        for viewer in self.all:
            if viewer.skipped_bytes is not None:
                self.paint(viewer)

    def _painted(self, viewer: Viewer, paint: asyncio.Future[bytes]) -> None:
        held, viewer.held = viewer.held or [], None
        if viewer in self.all:
            notice = _too_small(viewer, self.size)
            viewer.channel.write(b"".join([paint.result(), notice, *held]))
            if viewer.wants_paint:
                self.repaint(viewer)

    def _schedule_check(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        seconds = POLL_SECONDS if self.is_waiting else seconds
        self._timer = None if self._closed else self._loop.call_later(seconds, self._check)

    def _check(self) -> None:
        self._timer = None
        if self._waiting_since is not None:
            self._skip_slow_viewers(self._loop.time() - self._waiting_since)
        for viewer in self.all:
            if viewer.skipped_bytes is not None and viewer.channel.backlog <= _CAUGHT_UP_BYTES:
                self.paint(viewer)
        if self.is_waiting or any(viewer.skipped_bytes is not None for viewer in self.all):
            self._schedule_check(_SKIPPED_POLL_SECONDS)

    def _skip_slow_viewers(self, waited: float) -> None:
        """End the wait if all have caught up or the time is over, and skip those still behind."""
        live = [v for v in self.all if v.skipped_bytes is None and v.held is None]
        behind = [viewer for viewer in live if viewer.channel.backlog > HIGH_WATER_BYTES]
        others_wait = len(behind) < len(live)
        if behind and waited < (PATIENCE_SECONDS if others_wait else PATIENCE_ALONE_SECONDS):
            return
        if behind:
            # One that took nothing in all that time would be the next to wait for.
            for viewer in live:
                stuck = viewer.channel.backlog >= self._backlogs.get(viewer, 0) > _CAUGHT_UP_BYTES
                if stuck or viewer in behind:
                    viewer.skipped_bytes = 0
        self._waiting_since, self._backlogs = None, {}
        self._on_ready()


def _too_small(viewer: Viewer, size: Size) -> bytes:
    """Return a notice for a viewer whose window is smaller than the session, or else nothing."""
    window = viewer.channel.window
    if not window or window.holds(size):
        return b""
    advice = "type to resize it" if viewer.may_type else "enlarge it to see all"
    return _top_row(f"session is {size}, your window is {window}; {advice}", window)


def _top_row(message: str, window: Size) -> bytes:
    """Return the bytes that write a message over the top row, and put the cursor back."""
    text = f"aaau: {message}"[: window.columns - 1]
    return f"\x1b7\x1b[H\x1b(B\x1b[0;7m{text}\x1b[0m\x1b[K\x1b8".encode()
