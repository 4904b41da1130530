"""One SSH channel: a command or a call, with its input, its output and perhaps a window."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import asyncssh

from aaau import wire
from aaau.server.access import Person
from aaau.terminal.emulator import Size, sane_size

log = logging.getLogger(__name__)

HIGH_WATER_BYTES = 512 * 1024
POLL_SECONDS = 0.005


class Channel(asyncssh.SSHServerSession[bytes]):
    """`serve` runs as a task, which gives the exit status and is cancelled if the client goes."""

    def __init__(
        self,
        person: Person,
        transport: asyncio.WriteTransport,
        serve: Callable[["Channel"], Awaitable[int]],
    ) -> None:
        self.person = person
        self.command = ""
        self.is_call = False
        self.window: Size | None = None
        self.on_resize: Callable[[], None] = lambda: None
        self._transport = transport
        self._serve = serve
        self._on_input: Callable[[bytes], None] | None = None
        self._early_input: list[bytes] = []
        self._task: asyncio.Task[None] | None = None

    @property
    def backlog(self) -> int:
        """Bytes not yet sent. asyncssh counts only those that wait for the client's window."""
        if self._transport.is_closing():
            return 0
        return self._channel.get_write_buffer_size() + self._transport.get_write_buffer_size()

    def write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            with suppress(BrokenPipeError):
                self._channel.write(data)

    async def send(self, data: bytes) -> None:
        """Write, at the client's pace."""
        self.write(data)
        await asyncio.sleep(0)
        while self.backlog > HIGH_WATER_BYTES:  # noqa: ASYNC110 (the transport tells nobody)
            await asyncio.sleep(POLL_SECONDS * 4)

    def print(self, text: str) -> None:
        self.write((text.replace("\n", "\r\n") if self.window else text).encode())

    def say(self, line: str) -> None:
        """A message from aaau, apart from the output unless both go to one terminal."""
        if self.window:
            self.print(f"aaau: {line}\n")
        elif not self._transport.is_closing():
            with suppress(BrokenPipeError):
                self._channel.write_stderr(f"aaau: {line}\n".encode())

    def listen(self, on_input: Callable[[bytes], None]) -> None:
        """The end of input arrives as b""."""
        self._on_input = on_input
        while self._early_input:
            on_input(self._early_input.pop(0))
        self.set_reading(True)

    def set_reading(self, wanted: bool) -> None:
        if wanted:
            self._channel.resume_reading()
        else:
            self._channel.pause_reading()

    def connection_made(self, chan: asyncssh.SSHServerChannel[bytes]) -> None:
        self._channel = chan
        # asyncssh words a log line for each packet, even with its log off, and a key waits for it.
        for name in ("log_received_packet", "log_sent_packet"):
            setattr(chan, name, lambda *_: None)

    def pty_requested(self, term_type: str, term_size: tuple[int, ...], term_modes: object) -> bool:
        self.window = sane_size(*term_size[:2])
        return True

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        if self.window and self.window != (window := sane_size(width, height)):
            self.window = window
            self.on_resize()

    def shell_requested(self) -> bool:
        return True

    def exec_requested(self, command: str) -> bool:
        self.command = command
        return True

    def subsystem_requested(self, subsystem: str) -> bool:
        self.is_call = subsystem == wire.SUBSYSTEM
        return self.is_call

    def session_started(self) -> None:
        self._task = self._task or asyncio.create_task(self._run())

    def data_received(self, data: bytes, datatype: object) -> None:
        if self._on_input:
            self._on_input(data)
        else:
            self._early_input.append(data)
            self.set_reading(False)

    def eof_received(self) -> bool:
        self.data_received(b"", None)
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        if self._task:
            self._task.cancel()

    async def _run(self) -> None:
        status = 1
        try:
            status = await self._serve(self)
        except Exception:
            log.exception("a request from %s failed", self.person.name)
            self.say("the server failed: its log says why")
        self.listen(lambda _: None)  # Unread input would keep the channel from closing.
        self._channel.exit(status)
