"""One SSH channel: a command or a call, with its input, its output and perhaps a window."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import asyncssh

from aaau import wire
from aaau.server.access import Person
from aaau.terminal.emulator import Size, clamp_size

log = logging.getLogger(__name__)

HIGH_WATER_BYTES = 512 * 1024
POLL_SECONDS = 0.005


class Channel(asyncssh.SSHServerSession[bytes]):
    """Runs `serve` for one SSH session channel, and gives it the channel's input and output.

    `serve` returns the exit status. It is cancelled if the client goes.
    """

    def __init__(
        self,
        person: Person,
        serve: Callable[["Channel"], Awaitable[int]],
        on_close: Callable[[], None],
    ) -> None:
        self.person = person
        self.command = ""
        self.is_call = False
        self.window: Size | None = None
        self.on_resize: Callable[[], None] = lambda: None
        self._on_close = on_close
        self._serve = serve
        self._on_input: Callable[[bytes], None] | None = None
        self._early_input: list[bytes] = []
        self._task: asyncio.Task[None] | None = None

    @property
    def backlog(self) -> int:
        """The number of bytes not yet sent, whether they wait for the SSH window or the socket."""
        if self._transport.is_closing():
            return 0
        return self._channel.get_write_buffer_size() + self._transport.get_write_buffer_size()

    def write(self, data: bytes, datatype: int | None = None) -> None:
        """Queue output without waiting. It is dropped if the client has gone."""
        if not self._transport.is_closing():
            with suppress(BrokenPipeError):
                self._channel.write(data, datatype)

    async def send(self, data: bytes) -> None:
        """Write output, and wait while the client is far behind."""
        self.write(data)
        await asyncio.sleep(0)
        while self.backlog > HIGH_WATER_BYTES:  # noqa: ASYNC110 (the transport tells nobody)
            await asyncio.sleep(POLL_SECONDS * 4)

    def print(self, text: str) -> None:
        """Write text, with the line ends that the client's terminal or pipe needs."""
        self.write((text.replace("\n", "\r\n") if self.window else text).encode())

    def say(self, line: str) -> None:
        """Write one of aaau's own messages to the terminal, or else to standard error."""
        if self.window:
            self.print(f"aaau: {line}\n")
        else:
            self.write(f"aaau: {line}\n".encode(), asyncssh.EXTENDED_DATA_STDERR)

    def listen(self, on_input: Callable[[bytes], None]) -> None:
        """Pass all input, past and future, to `on_input`. Its end arrives as b""."""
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
        self._transport: asyncio.WriteTransport = chan.get_extra_info("transport")

    def pty_requested(self, term_type: str, term_size: tuple[int, ...], term_modes: object) -> bool:
        self.window = clamp_size(*term_size[:2])
        return True

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        if self.window and self.window != (window := clamp_size(width, height)):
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
        self._on_close()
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
