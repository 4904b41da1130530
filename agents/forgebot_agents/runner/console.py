"""Draws the session's terminal: the transcript, and one row below it in which a person types."""

import asyncio
import os
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from forgebot_agents.masking import MaskedStream, Secrets
from forgebot_agents.runner import terminal_io
from forgebot_agents.runner.editor import Editor, Signal, window
from forgebot_agents.runner.text import width
from forgebot_agents.runner.transcript import render

INPUT, OUTPUT = 0, 1
MAX_BACKLOG_BYTES = 1024 * 1024
MAX_DEFERRED_ITEMS = 100
LAST_WRITE_SECONDS = 2
CLEAR_ROW = "\r\x1b[K"
MARK_PASTES, STOP_MARKING_PASTES = "\x1b[?2004h", "\x1b[?2004l"
# Undoes what a killed program may leave on: the alternate screen, mouse and focus reports, a
# keyboard protocol, application keys, a scrolling region, a hidden cursor and colours.
RESET = (
    "\x18\x1b7\x1b[?1047l\x1b[r\x1b8\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l"
    "\x1b[?2026l\x1b[<99u\x1b[>4m\x1b[?1l\x1b>\x1b[?7h\x1b[?25h\x1b[0m\x1b(B\r\n"
)


class Console:
    """The runner's terminal in raw mode. Each line that a person enters goes to `entered`."""

    def __init__(self, secrets: Secrets, entered: Callable[[str | Signal], None]) -> None:
        self._secrets, self._entered = secrets, entered
        self._editor = Editor()
        self._hint = ""
        self._row_is_due = False
        self._skipped = 0
        self._borrower: Callable[[bytes], None] | None = None
        self._deferred: list[str] = []
        self.writer = terminal_io.Writer(OUTPUT)
        self.on_resize: Callable[[], None] = self._redraw_soon
        self._modes = termios.tcgetattr(INPUT) if os.isatty(INPUT) else None
        if self._modes:
            tty.setraw(INPUT, termios.TCSANOW)
        self._send(MARK_PASTES)

    async def read_keys(self, active: Callable[[], None]) -> None:
        """Read the keyboard until the terminal hangs up, calling `active` at each input."""
        while self._modes and (data := await terminal_io.read(INPUT)):
            active()
            if self._borrower:
                self._borrower(data)
                continue
            for entry in self._editor.feed(data):
                self._entered(entry)
            self._redraw_soon()

    def write(self, text: str) -> None:
        """Print whole lines above the input row. While nobody reads them they are counted, not
        kept.
        """
        if self._borrower and len(self._deferred) < MAX_DEFERRED_ITEMS:
            self._deferred.append(text)
        elif self._borrower or len(self.writer.backlog) > MAX_BACKLOG_BYTES:
            self._skipped += text.count("\n")
        else:
            if self._skipped:
                text = render("step", f"{self._skipped} lines came too fast to show") + text
                self._skipped = 0
            if not self._row_is_due:
                text = CLEAR_ROW + text
                self._row_is_due = True
                asyncio.get_running_loop().call_soon(self._restore_row)
            self._send(text)

    def hint(self, text: str) -> None:
        """Set the text that the input row shows while it is empty."""
        self._hint = text
        self._redraw_soon()

    @contextmanager
    def lent(self, keys: Callable[[bytes], None], resized: Callable[[], None]) -> Iterator[None]:
        """Give the whole terminal to another program."""
        self._send(CLEAR_ROW + STOP_MARKING_PASTES)
        self._borrower, self.on_resize = keys, resized
        try:
            yield
        finally:
            self._borrower, self.on_resize = None, self._redraw_soon
            self._editor = Editor()
            self._send(RESET + MARK_PASTES)
            while self._deferred:
                self.write(self._deferred.pop(0))

    def size(self) -> os.terminal_size:
        with suppress(OSError):
            if (size := os.get_terminal_size(OUTPUT)).columns:
                return size
        return os.terminal_size((80, 24))

    async def close(self) -> None:
        """Flush the output and restore the terminal's modes."""
        self._borrower = lambda _: None
        self._send(CLEAR_ROW + STOP_MARKING_PASTES)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.writer.drained.wait(), LAST_WRITE_SECONDS)
        self.writer.close()
        os.set_blocking(OUTPUT, True)
        if self._modes:
            with suppress(termios.error):
                termios.tcsetattr(INPUT, termios.TCSANOW, self._modes)

    def _redraw_soon(self) -> None:
        if not self._row_is_due:
            asyncio.get_running_loop().call_soon(self._redraw)

    def _restore_row(self) -> None:
        self._row_is_due = False
        self._redraw()

    def _redraw(self) -> None:
        if self._borrower or self._row_is_due or len(self.writer.backlog) > 2 * MAX_BACKLOG_BYTES:
            return
        room = max(1, self.size().columns - 3)
        before, after = window(*self._masked_line(), room)
        if not (self._editor.before or self._editor.after):
            after = self._hint[:room]
            shown = f"\x1b[2m{after}\x1b[0m"
        else:
            shown = before + after
        back = f"\x1b[{width(after)}D" if width(after) else ""
        self._send(f"{CLEAR_ROW}\x1b[1;36m> \x1b[0m{shown}{back}")

    def _masked_line(self) -> tuple[str, str]:
        stream = MaskedStream(self._secrets)
        before = stream.feed(self._editor.before.encode()) + stream.release()
        after = stream.feed(self._editor.after.encode()) + stream.release()
        return before.decode(errors="ignore"), after.decode(errors="ignore")

    def _send(self, text: str) -> None:
        self.writer.write(text.encode())
