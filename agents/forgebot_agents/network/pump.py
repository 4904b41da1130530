"""Moves bytes between two sockets without looking at them."""

import asyncio
import fcntl
import os
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from forgebot_agents.network.traffic import Count

CHUNK, PIPE_BYTES = 64 * 1024, 1024 * 1024
MOST_PIPES = 8
"""An account's pipes share one allowance of memory, so only a few large transfers get one."""
_pipes: set[int] = set()


async def both_ways(inner: socket.socket, outer: socket.socket, count: Count) -> None:
    """Join a run's connection to one outside, until both sides have finished or one fails."""

    def sent(size: int) -> None:
        count.sent += size

    def received(size: int) -> None:
        count.received += size

    await together(one_way(inner, outer, sent), one_way(outer, inner, received))


async def together(*steps: Coroutine[Any, Any, None], until: str = asyncio.FIRST_EXCEPTION) -> None:
    """Run steps side by side. Once `until` is met, cancel the rest and raise the first error."""
    tasks = [asyncio.create_task(step) for step in steps]
    try:
        await asyncio.wait(tasks, return_when=until)
    finally:
        for task in tasks:
            task.cancel()
        results = await asyncio.gather(*tasks, return_exceptions=True)
    if error := next((result for result in results if isinstance(result, Exception)), None):
        raise error


async def one_way(source: socket.socket, sink: socket.socket, moved: Callable[[int], None]) -> None:
    """Copy until `source` has finished, then pass that on."""
    loop, total = asyncio.get_running_loop(), 0
    while data := await loop.sock_recv(source, CHUNK):
        await loop.sock_sendall(sink, data)
        moved(len(data))
        total += len(data)
        if total > PIPE_BYTES and len(_pipes) < MOST_PIPES:
            await _splice(source, sink, moved)
            break
        await asyncio.sleep(0)  # Neither call above yields while there is data and room.
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


async def discard(connection: socket.socket) -> None:
    """Read and drop whatever comes, until the other side closes."""
    loop = asyncio.get_running_loop()
    while await loop.sock_recv(connection, CHUNK):  # noqa: ASYNC110
        await asyncio.sleep(0)


async def until_hung_up(connection: socket.socket) -> None:
    """Return when the other side closes, unless it sends more first. Nothing is read."""
    loop = asyncio.get_running_loop()
    await _until_ready(loop.add_reader, loop.remove_reader, connection)
    with suppress(BlockingIOError):
        if not connection.recv(1, socket.MSG_PEEK):
            return
    await asyncio.Future()


async def _splice(source: socket.socket, sink: socket.socket, moved: Callable[[int], None]) -> None:
    """Move the rest within the kernel."""
    loop = asyncio.get_running_loop()
    reading, writing = os.pipe()
    _pipes.add(reading)
    try:
        with suppress(OSError):
            fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        while True:
            try:
                held = os.splice(source.fileno(), writing, PIPE_BYTES, flags=os.SPLICE_F_NONBLOCK)
            except BlockingIOError:
                await _until_ready(loop.add_reader, loop.remove_reader, source)
                continue
            if not held:
                return
            moved(held)
            while held:
                try:
                    held -= os.splice(reading, sink.fileno(), held, flags=os.SPLICE_F_NONBLOCK)
                except BlockingIOError:
                    await _until_ready(loop.add_writer, loop.remove_writer, sink)
            await asyncio.sleep(0)
    finally:
        _pipes.remove(reading)
        os.close(reading)
        os.close(writing)


async def _until_ready(
    watch: Callable[..., object], unwatch: Callable[[int], object], connection: socket.socket
) -> None:
    ready, descriptor = asyncio.Event(), connection.fileno()
    watch(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        unwatch(descriptor)
