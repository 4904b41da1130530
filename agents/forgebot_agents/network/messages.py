"""Reads and writes HTTP/1.1 for the proxy and the model relay."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from functools import partial

import h11

from forgebot_agents.network.pump import CHUNK, discard

Headers = list[tuple[bytes, bytes]]

LINGER_SECONDS = 5
_FOR_ONE_HOP = (b"connection", b"keep-alive", b"te", b"upgrade", b"host")


class Rejection(Exception):
    """The runner answers a request itself, with this status and text."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class Peer:
    """One end of an HTTP connection."""

    def __init__(
        self,
        role: type[h11.CLIENT] | type[h11.SERVER],
        read: Callable[[int], Awaitable[bytes]],
        write: Callable[[bytes], Awaitable[None]],
    ) -> None:
        self.http, self.read, self.write = h11.Connection(role), read, write

    @classmethod
    def on(cls, connection: socket.socket, role: type[h11.CLIENT] | type[h11.SERVER]) -> "Peer":
        loop = asyncio.get_running_loop()
        return cls(
            role, partial(loop.sock_recv, connection), partial(loop.sock_sendall, connection)
        )

    async def next(self) -> object:
        """Return the next event that the other side sends."""
        while (event := self.http.next_event()) is h11.NEED_DATA:
            await asyncio.sleep(0)  # A read does not yield while there is data.
            self.http.receive_data(await self.read(CHUNK))
        return event

    async def send(self, event: h11.Event) -> int:
        """Send an event, and return its size."""
        if data := self.http.send(event) or b"":
            await self.write(data)
        return len(data)

    async def pass_body(self, to: "Peer", moved: Callable[[int], None]) -> None:
        """Pass on the body of the current message, each piece as it arrives."""
        while isinstance(event := await self.next(), h11.Data):
            moved(await to.send(event))
        await to.send(h11.EndOfMessage())


def passed_on(message: h11.Request | h11.Response, without: Collection[bytes] = ()) -> Headers:
    """Return a message's headers, less those that concern only the connection it came on."""
    dropped = {*_FOR_ONE_HOP, *without}
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        dropped.add(b"content-length")  # With both, two servers could disagree on where it ends.
    return [
        (name, value)
        for name, value in message.headers.raw_items()
        if name.lower() not in dropped and not name.lower().startswith(b"proxy-")
    ]


def head(status: int, reason: bytes, headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    """Write the start of a response whose body is not ours to frame."""
    lines = [b"HTTP/1.1 %d %b" % (status, reason), *(b"%b: %b" % header for header in headers)]
    return b"\r\n".join([*lines, b"", b""])


async def reject(connection: socket.socket, rejection: Rejection) -> None:
    """Answer with an error, and let the client finish sending so that it gets to read it."""
    loop, text = asyncio.get_running_loop(), f"forgebot: {' '.join(str(rejection).split())}"
    line = text.encode("ascii", errors="replace")
    headers = [
        (b"Content-Type", b"text/plain"),
        (b"Content-Length", b"%d" % (len(line) + 1)),
        (b"Connection", b"close"),
    ]
    # The text is the reason too, since clients show no body of a refused CONNECT.
    await loop.sock_sendall(connection, head(rejection.status, line, headers) + line + b"\n")
    connection.shutdown(socket.SHUT_WR)
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS):
            await discard(connection)
