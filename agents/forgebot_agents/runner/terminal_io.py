"""Reads and writes a terminal without ever blocking the runner."""

import asyncio
import os

READ_BYTES = 65536


class Writer:
    """Writes to a descriptor, keeping in `backlog` what it cannot take yet."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._loop = asyncio.get_running_loop()
        self.backlog = bytearray()
        self.drained = asyncio.Event()
        self.drained.set()
        os.set_blocking(descriptor, False)

    def write(self, data: bytes) -> None:
        self.backlog += data
        if self.drained.is_set():
            self._flush()

    def close(self) -> None:
        self.backlog.clear()
        if not self.drained.is_set():
            self._loop.remove_writer(self._descriptor)
            self.drained.set()

    def _flush(self) -> None:
        try:
            del self.backlog[: os.write(self._descriptor, self.backlog)]
        except BlockingIOError:
            pass
        except OSError:  # hung up
            self.backlog.clear()
        if not self.backlog:
            self.close()
        elif self.drained.is_set():
            self.drained.clear()
            self._loop.add_writer(self._descriptor, self._flush)


async def read(descriptor: int) -> bytes:
    """Wait for input and return it. The result is empty once the other side has hung up."""
    loop = asyncio.get_running_loop()
    while True:
        ready = asyncio.Event()
        loop.add_reader(descriptor, ready.set)
        try:
            await ready.wait()
            return os.read(descriptor, READ_BYTES)
        except BlockingIOError:
            continue
        except OSError:
            return b""
        finally:
            loop.remove_reader(descriptor)
