"""A loopback port that leads to one remote person, over any of their connections.

The server holds the port at all times, so that no session can take it and hear what others send.
"""

import asyncio
import socket
from collections import deque
from contextlib import closing, suppress

import asyncssh

HOST = "127.0.0.1"
MAX_CONNECTIONS = 1024
WAIT_SECONDS = 40
"""How long a caller waits for the far end to connect, so that its restart is only a delay."""
OPEN_SECONDS = 5
RETRY_SECONDS = 0.25
KEEPALIVE_SECONDS = 5

Connection = asyncssh.SSHServerConnection
Reader = asyncio.StreamReader | asyncssh.SSHReader[bytes]
Writer = asyncio.StreamWriter | asyncssh.SSHWriter[bytes]


class Tunnel:
    """Forwards connections to a loopback port over the SSH connections of its owner."""

    def __init__(self, listener: socket.socket) -> None:
        self.port: int = listener.getsockname()[1]
        self._listener = listener
        self._connections: deque[Connection] = deque()
        self._forwarding: set[asyncio.Task[None]] = set()

    def join(self, connection: Connection) -> asyncssh.SSHListener:
        """Add an SSH connection to those that the tunnel uses, until the result is closed."""
        # What was sent to a machine that has vanished must soon fail, and so be sent again.
        connection.set_keepalive(KEEPALIVE_SECONDS, 3)
        self._connections.append(connection)
        return _Forwarding(self.port, self._connections, connection)

    async def serve(self) -> None:
        with closing(await asyncio.start_server(self._accept, sock=self._listener)):
            await asyncio.Event().wait()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._forwarding) >= MAX_CONNECTIONS:
            writer.close()
            return
        self._forwarding.add(task := asyncio.create_task(self._forward(reader, writer)))
        task.add_done_callback(self._forwarding.discard)

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS):
                while not (opened := await self._open()):  # noqa: ASYNC110
                    await asyncio.sleep(RETRY_SECONDS)
            far_reader, far_writer = opened
            sending = asyncio.create_task(_pump(reader, far_writer))
            try:
                await _pump(far_reader, writer)
            finally:
                sending.cancel()
                far_writer.close()

    async def _open(self) -> tuple[Reader, Writer] | None:
        """Open a channel on the next SSH connection that works. The connections take turns."""
        self._connections.rotate()
        for connection in list(self._connections):
            try:
                async with asyncio.timeout(OPEN_SECONDS):
                    return await connection.open_connection(HOST, self.port)
            except TimeoutError:
                connection.abort()
            except (OSError, asyncssh.Error):
                continue
        return None


class _Forwarding(asyncssh.SSHListener):
    """One SSH connection's membership of a tunnel.

    asyncssh closes it when the connection is lost, or its client cancels the forwarding.
    """

    def __init__(self, port: int, members: deque[Connection], own: Connection) -> None:
        super().__init__()
        self._port, self._members, self._own = port, members, own

    def get_port(self) -> int:
        return self._port

    def close(self) -> None:
        while self._own in self._members:
            self._members.remove(self._own)


async def _pump(reader: Reader, writer: Writer) -> None:
    """Copy bytes until the reader ends, and close the writer if either side fails."""
    # uvloop raises RuntimeError at a write to a closed connection.
    with suppress(OSError, RuntimeError, asyncssh.Error):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
        return
    writer.close()
