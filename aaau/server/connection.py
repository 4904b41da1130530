"""One SSH connection: who is on it, and its channels.

Whatever is not granted here, asyncssh refuses: all forwarding but a person's own tunnel, and every
way to authenticate but a public key.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

import asyncssh
import uvloop

from aaau.server.access import Person
from aaau.server.channel import Channel

MAX_CHANNELS = 256
MAX_KEYS_OFFERED = 32
LOGIN_SECONDS = 60


class EventLoop(uvloop.Loop):
    """The server's event loop, which offers each SSH connection's transport as extra info.

    asyncssh counts only the output that waits for the client's SSH window. What waits for a full
    socket is in the transport, and a client that stops reading must not fill memory with that.
    """

    async def create_connection(self, *args: Any, **options: Any) -> Any:
        transport, protocol = await super().create_connection(*args, **options)
        if isinstance(protocol, asyncssh.SSHServerConnection):
            protocol.set_extra_info(transport=transport)
        return transport, protocol


def ssh_options(host_key: asyncssh.SSHKey, **more: Any) -> asyncssh.SSHServerConnectionOptions:
    """Return the SSH settings that every connection to the server gets."""
    return asyncssh.SSHServerConnectionOptions(
        server_host_keys=[host_key],
        config=None,
        server_version="aaau",
        encoding=None,
        line_editor=False,
        agent_forwarding=False,
        x11_forwarding=False,
        gss_host=None,
        x509_trusted_certs=None,
        compression_algs=None,
        encryption_algs=[
            "aes128-gcm@openssh.com",
            "aes256-gcm@openssh.com",
            "chacha20-poly1305@openssh.com",
            "aes256-ctr",
        ],
        login_timeout=LOGIN_SECONDS,
        max_auth_tries=MAX_KEYS_OFFERED,
        max_sessions=None,  # Its default is 10, and its refusal reads like a lost link.
        **more,
    )


class Admission(Protocol):
    """The decisions that a `Client` leaves to the acceptor, which documents each."""

    def owner_of(self, key: bytes) -> Person | None: ...
    def authenticated(self, client: "Client") -> None: ...
    def lost(self, client: "Client") -> None: ...
    def tunnel(self, client: "Client", host: str, port: int) -> asyncssh.SSHListener | None: ...


class Client(asyncssh.SSHServer):
    """The server's side of one SSH connection.

    A local client's person is known before the handshake, and a remote one's once it has proved a
    key.
    """

    connection: asyncssh.SSHServerConnection

    def __init__(
        self,
        admission: Admission,
        serve: Callable[["Client", Channel], Awaitable[int]],
        origin: dict[str, object],
    ) -> None:
        self.origin = origin
        self.person: Person | None = None
        self.key: asyncssh.SSHKey | None = None
        """The last key that the client offered."""
        self.refusal: str | None = None
        self.channel_count = 0
        """Open commands and calls. A tunnel's channels do not count, since sessions open those."""
        self.lookup: asyncio.Future[Person] | None = None
        """The search for a local client's account and groups."""
        self._aborted = False
        self._admission = admission
        self._serve = serve

    def abort(self) -> None:
        """Drop the client, however far it has come."""
        self._aborted = True
        if hasattr(self, "connection"):
            self.connection.abort()
        elif self.lookup:
            self.lookup.cancel()

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self.connection = conn
        if self._aborted:
            asyncio.get_running_loop().call_soon(conn.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._admission.lost(self)

    def begin_auth(self, username: str) -> bool:
        return self.lookup is None  # The kernel has already said who a local client is.

    def public_key_auth_supported(self) -> bool:
        return True

    def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        # Each request replaces the one before, so the last key is the one that gets proved.
        self.key, self.person = key, self._admission.owner_of(key.public_data)
        return self.person is not None

    def auth_completed(self) -> None:
        self._admission.authenticated(self)

    def server_requested(self, listen_host: str, listen_port: int) -> asyncssh.SSHListener | bool:
        return self._admission.tunnel(self, listen_host, listen_port) or False

    def session_requested(self) -> Channel:
        assert self.person
        if self.channel_count >= MAX_CHANNELS:
            reason = f"the limit of {MAX_CHANNELS} calls at once on a connection is reached"
            raise asyncssh.ChannelOpenError(asyncssh.OPEN_RESOURCE_SHORTAGE, reason)
        self.channel_count += 1
        return Channel(self.person, lambda channel: self._serve(self, channel), self._on_close)

    def _on_close(self) -> None:
        self.channel_count -= 1
