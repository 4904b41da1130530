"""Runs a program for a person, on a terminal of its own, so that its output can be masked."""

import asyncio
import os
import signal
import termios
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from forgebot_agents.masking import MaskedStream, Secrets
from forgebot_agents.runner import terminal_io
from forgebot_agents.runner.console import MAX_BACKLOG_BYTES, Console

ECHO_SECONDS = 0.02
HANG_UP_SECONDS = 2
MAX_UNREAD_KEYS_BYTES = 64 * 2**20
"""Well above the longest paste that the bridge passes on, so that its end is not cut off."""


class InnerTerminal:
    """A pseudo-terminal between a person's console and the program that they are using."""

    def __init__(self, console: Console, secrets: Secrets, active: Callable[[], None]) -> None:
        self._console, self._active = console, active
        self._masked = MaskedStream(secrets)

    async def run(self, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> int:
        """Run a command until it exits, and return its status.

        The command must make its standard input its controlling terminal.
        """
        self._outer, inner = os.openpty()
        self._keys = terminal_io.Writer(self._outer)
        process = None
        try:
            self._resize()
            with self._console.lent(self._type, self._resize):
                process = await asyncio.create_subprocess_exec(
                    *command,
                    stdin=inner,
                    stdout=inner,
                    stderr=inner,
                    cwd=cwd,
                    env=env,
                    start_new_session=True,
                )
                return await self._relay_until_exit(process)
        finally:
            self._keys.close()
            os.close(inner)
            os.close(self._outer)
            if process and process.returncode is None:
                # Closing has hung up on it, which lets an agent save its conversation.
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), HANG_UP_SECONDS)
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()

    async def _relay_until_exit(self, process: asyncio.subprocess.Process) -> int:
        relaying = asyncio.create_task(self._relay())
        try:
            status = await process.wait()
        finally:
            relaying.cancel()
            await asyncio.wait([relaying])
        with suppress(OSError):
            while len(self._console.writer.backlog) < MAX_BACKLOG_BYTES and (
                data := os.read(self._outer, terminal_io.READ_BYTES)
            ):
                self._console.writer.write(self._masked.feed(data))
        self._console.writer.write(self._masked.release())
        return status

    async def _relay(self) -> None:
        writer, loop = self._console.writer, asyncio.get_running_loop()
        echo = loop.call_soon(lambda: None)
        try:
            while data := await terminal_io.read(self._outer):
                echo.cancel()
                self._active()
                writer.write(self._masked.feed(data))
                echo = loop.call_later(ECHO_SECONDS, lambda: writer.write(self._masked.release()))
                await writer.drained.wait()
        finally:
            echo.cancel()

    def _type(self, data: bytes) -> None:
        if len(self._keys.backlog) < MAX_UNREAD_KEYS_BYTES:
            self._keys.write(data)

    def _resize(self) -> None:
        size = self._console.size()
        termios.tcsetwinsize(self._outer, (size.lines, size.columns))
