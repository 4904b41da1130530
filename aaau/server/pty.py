"""The server's end of a session's PTY."""

import asyncio
import os
import termios
from collections.abc import Callable
from contextlib import suppress

from aaau.terminal.emulator import Size

_BULK_BYTES = 512
_MOST_AT_ONCE = 60 * 1024
_MAX_UNREAD_INPUT = 2**20


class Pty:
    """Reads and writes a session's PTY without blocking, and queues input that does not fit.

    It holds the slave open too, so that a program may close its terminal and open it again.
    """

    def __init__(
        self,
        master: int,
        slave: int,
        *,
        on_output: Callable[[bytes], None],
        on_room: Callable[[], None],
    ) -> None:
        os.set_blocking(master, False)
        self._master, self._slave = master, slave
        self._on_output = on_output
        self._on_room = on_room
        self._loop = asyncio.get_running_loop()
        self._unread = bytearray()
        self._reading = self._closed = False

    @property
    def unread_bytes(self) -> int:
        return len(self._unread)

    @property
    def is_full(self) -> bool:
        """Whether so much input is queued that a pipe should wait."""
        return len(self._unread) > _MAX_UNREAD_INPUT

    @property
    def local_flags(self) -> int:
        """The terminal's `c_lflag`, which has ECHO and ICANON."""
        return int(termios.tcgetattr(self._master)[3])

    def set_reading(self, wanted: bool) -> None:
        if wanted != self._reading and not self._closed:
            self._reading = wanted
            if wanted:
                self._loop.add_reader(self._master, self._read)
            else:
                self._loop.remove_reader(self._master)

    def write(self, data: bytes) -> None:
        if self._closed or not data:
            return
        if not self._unread:
            data = data[self._write_some(data) :]
            if data:
                self._loop.add_writer(self._master, self._write_unread)
        self._unread += data

    def resize(self, size: Size) -> None:
        termios.tcsetwinsize(self._master, (size.rows, size.columns))

    def close(self) -> None:
        """Deliver what the program wrote last, at most the kernel's buffer, and close the PTY."""
        self.set_reading(False)
        self._closed = True
        self._loop.remove_writer(self._master)
        for _ in range(32):
            if not self._read():
                break
        os.close(self._master)
        os.close(self._slave)

    def _read(self) -> bool:
        # A read gives 4 kB at most. In a flood, one large message costs less than many small.
        data = b""
        try:
            data = os.read(self._master, _MOST_AT_ONCE)
            while _BULK_BYTES <= len(data) < _MOST_AT_ONCE:
                data += os.read(self._master, _MOST_AT_ONCE)
        except BlockingIOError:
            pass
        except OSError:
            self.set_reading(False)
        if data:
            self._on_output(data)
        return bool(data)

    def _write_some(self, data: bytes | bytearray) -> int:
        with suppress(BlockingIOError):
            return os.write(self._master, data)
        return 0

    def _write_unread(self) -> None:
        del self._unread[: self._write_some(self._unread)]
        if not self._unread:
            self._loop.remove_writer(self._master)
            self._on_room()
