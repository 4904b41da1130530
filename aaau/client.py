"""The bridge, for programs: start, list, inspect and end sessions."""

import asyncio
import socket as sockets
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from types import MappingProxyType
from typing import TypeVar

import asyncssh
import msgspec

from aaau import errors, wire
from aaau.errors import BridgeError, BridgeRefused, BridgeUnreachable
from aaau.remote import IGNORE_USER_CONFIG, Remote
from aaau.wire import Screen, SessionInfo, TextRun

__all__ = [
    "Bridge",
    "BridgeError",
    "BridgeRefused",
    "BridgeUnreachable",
    "Remote",
    "Screen",
    "SessionInfo",
    "TextRun",
]

T = TypeVar("T")


class Bridge:
    """A client of one aaau server.

    Calls may overlap. They share one connection, which is made again when it is lost.
    """

    def __init__(self, socket: Path | Remote, *, timeout: float = 30) -> None:
        self.socket = socket
        self._timeout = timeout
        self._connection: asyncssh.SSHClientConnection | None = None
        self._connecting = asyncio.Lock()
        self._tunnel: tuple[asyncssh.SSHClientConnection, int] | None = None
        self._tunnelling = asyncio.Lock()

    async def __aenter__(self) -> "Bridge":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def start(
        self,
        command: Sequence[str],
        *,
        id: str,
        name: str,
        aliases: Sequence[str] = (),
        handover: bytes = b"",
        env: Mapping[str, str] = MappingProxyType({}),
        memory_mib: int = 0,
        processes: int = 0,
    ) -> SessionInfo:
        """Start a detached session, or return the one that has, or had, this id.

        The program reads `handover` from descriptor 3. It is the only place for secrets.
        `memory_mib` and `processes` can lower the server's limits for it, but never raise them.
        """
        request = wire.Start(
            tuple(command), id, name, tuple(aliases), dict(env), memory_mib, processes
        )
        return await self._call(request, SessionInfo, handover)

    async def sessions(self) -> list[SessionInfo]:
        """List running and recently ended sessions, oldest first."""
        return await self._call(wire.ListSessions(), list[SessionInfo])

    async def kill(self, id: str) -> None:
        """End a session and wait for its processes to go. An ended or unknown id is no error."""
        await self._call(wire.Kill(id), type(None))

    async def alias(self, id: str, aliases: Sequence[str]) -> None:
        """Give a session more names."""
        await self._call(wire.Alias(id, tuple(aliases)), type(None))

    async def screen(self, id: str) -> Screen:
        """Return what a session shows now, or showed last."""
        return await self._call(wire.GetScreen(id), Screen)

    async def recording(self, id: str) -> AsyncIterator[bytes]:
        """Yield a session's asciicast so far, in pieces."""
        async with aclosing(self._stream(wire.GetRecording(id), self._timeout)) as pieces:
            async for piece in pieces:
                yield piece

    async def changes(self) -> AsyncIterator[None]:
        """Yield on connecting, then when sessions start or end, until the connection is lost."""
        async with aclosing(self._stream(wire.WatchChanges(), None)) as pieces:
            async for _ in pieces:
                yield
        raise self._lost()

    async def tunnel_port(self) -> int:
        """Return the loopback port that the server's `tunnels` setting gives to our name."""
        return await self._call(wire.GetTunnel(), int)

    async def tunnel(self, host: str, port: int) -> int:
        """Forward our tunnel port on the server to this address, and return that port.

        The forwarding lasts until the connection is lost.
        """
        async with self._as_bridge_errors(self._timeout), self._tunnelling:
            connection = await self._connect()
            if self._tunnel is None or self._tunnel[0] is not connection:
                far = await self.tunnel_port()
                await connection.forward_remote_port("127.0.0.1", far, host, port)
                self._tunnel = connection, far
            return self._tunnel[1]

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.abort()
            await connection.wait_closed()

    async def _call(self, request: wire.Request, kind: type[T], handover: bytes = b"") -> T:
        async with self._as_bridge_errors(self._timeout):
            process, value = await self._send_request(request, handover)
            process.close()
            return msgspec.json.decode(value, type=kind)

    async def _stream(
        self, request: wire.Request, patience: float | None
    ) -> AsyncGenerator[bytes, None]:
        """Yield the bytes that follow a call's reply, waiting `patience` seconds for each piece."""
        async with self._as_bridge_errors(self._timeout):
            process, _ = await self._send_request(request)
        try:
            while True:
                async with self._as_bridge_errors(patience):
                    if not (piece := await process.stdout.read(2**18)):
                        await process.wait_closed()
                        break
                yield piece
        finally:
            process.close()
        if process.exit_status != 0:
            raise self._lost()

    async def _send_request(
        self, request: wire.Request, handover: bytes = b""
    ) -> tuple[asyncssh.SSHClientProcess[bytes], msgspec.Raw]:
        """Send a request on a new channel, and return the channel and the reply's value."""
        try:
            message = msgspec.json.encode(request) + b"\n" + handover
        except UnicodeError:
            raise BridgeRefused("invalid", "names and arguments must be valid UTF-8") from None
        connection = await self._connect()
        process: asyncssh.SSHClientProcess[bytes]
        process = await connection.create_process(subsystem=wire.SUBSYSTEM, encoding=None)
        try:
            process.stdin.write(message)
            process.stdin.write_eof()
            line = b""
            while not line.endswith(b"\n"):  # A line longer than the window comes in parts.
                if not (part := await process.stdout.readline()):
                    raise self._lost()
                line += part
            reply = msgspec.json.decode(line, type=wire.Reply)
            if reply.refusal:
                raise BridgeRefused(*reply.refusal)
        except BaseException:
            process.close()
            raise
        return process, reply.value

    async def _connect(self) -> asyncssh.SSHClientConnection:
        async with self._connecting:
            if self._connection is None or self._connection.is_closed():
                connect = self.socket.connect if isinstance(self.socket, Remote) else self._open
                self._connection = await connect()
            return self._connection

    async def _open(self) -> asyncssh.SSHClientConnection:
        """Open an SSH connection over the server's Unix socket."""
        sock = sockets.socket(sockets.AF_UNIX)
        try:
            await self._dial(sock)
            return await self._handshake(sock)
        except BaseException:
            sock.close()
            raise

    async def _dial(self, sock: sockets.socket) -> None:
        """Connect the socket, and raise the server's reason if it turns this account away."""
        sock.setblocking(False)
        try:
            sock.connect(str(self.socket))  # A Unix socket answers at once.
        except OSError as error:
            raise errors.cannot_connect(self.socket, error) from None
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(sock.fileno(), readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(sock.fileno())
        errors.check_greeting(self.socket, sock.recv(1024, sockets.MSG_PEEK))

    async def _handshake(self, sock: sockets.socket) -> asyncssh.SSHClientConnection:
        # The socket's path identifies the server and the kernel identifies us: no keys are read.
        return await asyncssh.connect(
            "aaau",
            sock=sock,
            known_hosts=None,
            client_keys=None,
            keepalive_interval=self._timeout / 2,
            **IGNORE_USER_CONFIG,
        )

    @asynccontextmanager
    async def _as_bridge_errors(self, timeout: float | None) -> AsyncIterator[None]:
        """Apply a timeout, and turn network and SSH errors into `BridgeError`s."""
        try:
            async with asyncio.timeout(timeout):
                yield
        except TimeoutError:
            raise BridgeUnreachable(f"the server at {self.socket} did not answer in time") from None
        except asyncssh.ChannelOpenError as error:
            if error.code == asyncssh.OPEN_RESOURCE_SHORTAGE:
                raise BridgeRefused("limit", error.reason) from None
            raise self._lost() from error
        except (OSError, asyncssh.Error, asyncssh.ChannelListenError, msgspec.DecodeError) as error:
            raise self._lost() from error

    def _lost(self) -> BridgeUnreachable:
        return BridgeUnreachable(f"lost the link to the server at {self.socket}")
