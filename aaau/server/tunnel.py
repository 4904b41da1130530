"""A loopback port that leads to one remote person, over any of their connections.

The server holds the port at all times, so that no session can take it and hear what others send.
"""

import asyncio
import socket
from collections import deque
from contextlib import closing, suppress

import asyncssh

from aaau.server.connection import Link

HOST = "127.0.0.1"
MAX_CONNECTIONS = 1024
WAIT_SECONDS = 40
"""For a link. A connection that arrives during the far end's restart is then only slow."""
OPEN_SECONDS = 5
RETRY_SECONDS = 0.25
KEEPALIVE_SECONDS = 5

Reader = asyncio.StreamReader | asyncssh.SSHReader[bytes]
Writer = asyncio.StreamWriter | asyncssh.SSHWriter[bytes]


class Tunnel:
    def __init__(self, listener: socket.socket) -> None:
        self.port: int = listener.getsockname()[1]
        self._listener = listener
        self._links: deque[Link] = deque()
        self._carrying: set[asyncio.Task[None]] = set()

    def join(self, link: Link) -> asyncssh.SSHListener:
        # What was sent to a machine that has vanished must soon fail, and so be sent again.
        link.set_keepalive(KEEPALIVE_SECONDS, 3)
        self._links.append(link)
        return _Place(self.port, self._links, link)

    async def serve(self) -> None:
        with closing(await asyncio.start_server(self._accept, sock=self._listener)):
            await asyncio.Event().wait()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._carrying) >= MAX_CONNECTIONS:
            writer.close()
            return
        self._carrying.add(task := asyncio.create_task(self._carry(reader, writer)))
        task.add_done_callback(self._carrying.discard)

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS):
                while not (opened := await self._open()):  # noqa: ASYNC110
                    await asyncio.sleep(RETRY_SECONDS)
            link, far_reader, far_writer = opened
            link.tunnelled += 1
            sending = asyncio.create_task(_pump(reader, far_writer))
            try:
                await _pump(far_reader, writer)
            finally:
                link.tunnelled -= 1
                sending.cancel()
                far_writer.close()

    async def _open(
        self,
    ) -> tuple[Link, asyncssh.SSHReader[bytes], asyncssh.SSHWriter[bytes]] | None:
        """The links take turns."""
        self._links.rotate()
        for link in list(self._links):
            try:
                async with asyncio.timeout(OPEN_SECONDS):
                    return link, *await link.open_connection(HOST, self.port)
            except TimeoutError:
                link.abort()
            except (OSError, asyncssh.Error):
                continue
        return None


class _Place(asyncssh.SSHListener):
    """asyncssh closes it when the link is lost, or its client cancels the forwarding."""

    def __init__(self, port: int, links: deque[Link], link: Link) -> None:
        super().__init__()
        self._port, self._links, self._link = port, links, link

    def get_port(self) -> int:
        return self._port

    def close(self) -> None:
        while self._link in self._links:
            self._links.remove(self._link)


async def _pump(reader: Reader, writer: Writer) -> None:
    # uvloop raises RuntimeError at a write to a closed connection.
    with suppress(OSError, RuntimeError, asyncssh.Error):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
        return
    writer.close()
