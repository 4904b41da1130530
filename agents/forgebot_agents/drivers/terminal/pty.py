"""Runs a program on a terminal of its own, and keeps the screen that it draws."""

import asyncio
import os
import re
import signal
import termios
import time
from collections.abc import Callable, Sequence

import pexpect
from pyghostty import Terminal

from forgebot_agents.drivers.base import Setting
from forgebot_agents.drivers.lines import MAX_LINE_BYTES
from forgebot_agents.drivers.process import SIGNAL_GRACE_SECONDS, UNATTENDED, signal_group

ROWS, COLUMNS, SCROLLBACK = 50, 200, 5000
BRACKETED_PASTE = 2004
CHUNK_BYTES = 65536


class AgentTerminal:
    """A program on a pseudo-terminal, with an emulator that holds its screen."""

    def __init__(self, setting: Setting, command: Sequence[str], alive: Callable[[], None]) -> None:
        program, *arguments = setting.confine(command)
        if not arguments:  # Then pexpect takes the name for a command line, and splits it.
            program = re.sub(r"\W", r"\\\g<0>", program)
        try:
            self._process = pexpect.spawn(
                program,
                arguments,
                cwd=str(setting.workspace),
                env=UNATTENDED | setting.env | {"TERM": "xterm-256color"},
                dimensions=(ROWS, COLUMNS),
            )
        except pexpect.ExceptionPexpect as error:
            raise OSError(str(error)) from error
        self._alive = alive
        self._unsent = bytearray()
        self._screen = Terminal(COLUMNS, ROWS, SCROLLBACK)
        # Some interfaces draw nothing until the terminal has answered their questions.
        self._screen.on_reply(self.type)
        self._descriptor = self._process.child_fd
        self._loop = asyncio.get_running_loop()
        os.set_blocking(self._descriptor, False)
        self._loop.add_reader(self._descriptor, self._read)

    @property
    def visible(self) -> str:
        return str(self._screen.text()).rstrip()

    @property
    def contents(self) -> str:
        """The screen and what has scrolled off it, with wrapped lines joined."""
        return str(self._screen.contents())

    @property
    def takes_pastes(self) -> bool:
        return bool(self._screen.mode(BRACKETED_PASTE))

    @property
    def reads_lines(self) -> bool:
        """Whether the kernel edits the input, in which case it cuts long lines."""
        return bool(termios.tcgetattr(self._descriptor)[3] & termios.ICANON)

    @property
    def typing(self) -> bool:
        return bool(self._unsent)

    def type(self, keys: bytes) -> None:
        if len(self._unsent) < MAX_LINE_BYTES:
            self._unsent += keys
            self._loop.add_writer(self._descriptor, self._write)

    def status(self) -> int | None:
        """Return the exit status, or None while the program runs."""
        if self._process.isalive():
            return None
        self._read()
        return self._process.exitstatus or -(self._process.signalstatus or 0)

    async def close(self) -> None:
        leader = self._process.pid
        assert leader
        try:
            for number in (signal.SIGTERM, signal.SIGKILL):
                signal_group(leader, number)
                deadline = time.monotonic() + SIGNAL_GRACE_SECONDS
                while self._process.isalive() and time.monotonic() < deadline:  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
        finally:
            self._loop.remove_reader(self._descriptor)
            self._loop.remove_writer(self._descriptor)
            self._process.close(force=True)
            self._screen.close()

    def _read(self) -> None:
        try:
            data = os.read(self._descriptor, CHUNK_BYTES)
        except BlockingIOError:
            return
        except OSError:  # How Linux says that the other end is closed.
            self._loop.remove_reader(self._descriptor)
            return
        self._alive()
        self._screen.feed(data)

    def _write(self) -> None:
        try:
            del self._unsent[: os.write(self._descriptor, self._unsent[:CHUNK_BYTES])]
        except BlockingIOError:
            return
        except OSError:
            self._unsent.clear()
        if not self._unsent:
            self._loop.remove_writer(self._descriptor)
