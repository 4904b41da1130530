"""One SSH connection: who is on it, and its channels.

Whatever is not granted here, asyncssh refuses: all forwarding but a person's own tunnel, and every
way to authenticate but a public key.
"""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, cast

import asyncssh
from asyncssh.constants import MSG_IGNORE
from asyncssh.crypto import cipher
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from aaau.server.access import Person
from aaau.server.channel import Channel

MAX_CHANNELS = 256
MAX_KEYS_OFFERED = 32
LOGIN_SECONDS = 60

# asyncssh sets the cipher up anew for each packet, which slows every echo. An AESGCM holds only
# its key, and is given the nonce with each call, so it can be used again.
prepared_cipher = functools.lru_cache(maxsize=64)(AESGCM)
vars(cipher)["AESGCM"] = prepared_cipher


def ssh_options(host_key: asyncssh.SSHKey, **more: Any) -> asyncssh.SSHServerConnectionOptions:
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


class Doorkeeper(Protocol):
    def owner_of(self, key: bytes) -> Person | None: ...
    def authenticated(self, client: "Client") -> None: ...
    def lost(self, client: "Client") -> None: ...
    def tunnel(self, client: "Client", host: str, port: int) -> asyncssh.SSHListener | None: ...


class Link(asyncssh.SSHServerConnection):
    transport: asyncio.WriteTransport
    tunnelled = 0
    """Sessions open these channels, so they must not use up those for calls."""

    @property
    def channel_count(self) -> int:
        return len(self._channels) - self.tunnelled

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.WriteTransport, transport)
        super().connection_made(transport)

    def connection_lost(self, exc: Exception | None = None) -> None:
        super().connection_lost(exc)
        prepared_cipher.cache_clear()  # Keys must not outlive their connection.

    def send_packet(self, pkttype: int, *args: bytes, **options: Any) -> None:
        # asyncssh sends an empty packet before each real one. That protects only CBC ciphers,
        # which are not offered, and it doubles the system calls.
        if pkttype != MSG_IGNORE:
            super().send_packet(pkttype, *args, **options)


class Client(asyncssh.SSHServer):
    """A local client is known from the start; a remote one, once it has proved a key."""

    link: Link

    def __init__(
        self,
        doorkeeper: Doorkeeper,
        serve: Callable[["Client", Channel], Awaitable[int]],
        origin: dict[str, object],
        person: Person | None,
    ) -> None:
        self.origin = origin
        self.person = person
        self.key: asyncssh.SSHKey | None = None
        """The last one offered."""
        self.refusal: str | None = None
        self._doorkeeper = doorkeeper
        self._serve = serve
        self._is_local = person is not None

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self.link = cast(Link, conn)

    def connection_lost(self, exc: Exception | None) -> None:
        self._doorkeeper.lost(self)

    def begin_auth(self, username: str) -> bool:
        return not self._is_local

    def public_key_auth_supported(self) -> bool:
        return True

    def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        # Each request replaces the one before, so the last key is the one that gets proved.
        self.key, self.person = key, self._doorkeeper.owner_of(key.public_data)
        return self.person is not None

    def auth_completed(self) -> None:
        self._doorkeeper.authenticated(self)

    def server_requested(self, listen_host: str, listen_port: int) -> asyncssh.SSHListener | bool:
        return self._doorkeeper.tunnel(self, listen_host, listen_port) or False

    def session_requested(self) -> Channel:
        assert self.person
        if self.link.channel_count >= MAX_CHANNELS:
            reason = f"the limit of {MAX_CHANNELS} calls at once on a connection is reached"
            raise asyncssh.ChannelOpenError(asyncssh.OPEN_RESOURCE_SHORTAGE, reason)
        return Channel(self.person, self.link.transport, lambda channel: self._serve(self, channel))
