"""Accepts connections, turns strangers away, and keeps the limits on the rest."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import asyncssh

from aaau.errors import BridgeRefused
from aaau.server import access, calls
from aaau.server.access import Person
from aaau.server.account import AgentAccount
from aaau.server.audit import AuditLog
from aaau.server.channel import Channel
from aaau.server.connection import Client, ssh_options
from aaau.server.keyfile import KeyFile
from aaau.server.settings import Settings
from aaau.server.tunnel import HOST, Tunnel

log = logging.getLogger(__name__)

MAX_HANDSHAKES = 128
_REFUSED_LINGER_SECONDS = 10
_EXIT_STATUS = {"invalid": 2, "program": 127}


class Acceptor:
    """Admits connections from the server's sockets, and keeps track of them until they end."""

    def __init__(
        self,
        settings: Settings,
        agent: AgentAccount,
        audit: AuditLog,
        keys: KeyFile | None,
        serve: Callable[[Channel], Awaitable[int]],
        tunnels: Mapping[str, Tunnel],
    ) -> None:
        self._tunnels = tunnels
        self._settings = settings
        self._agent = agent
        self._audit = audit
        self._keys = keys
        self._serve = serve
        self._handshakes: set[asyncio.Task[None]] = set()
        # Threads of their own, so that a slow directory server delays only local logins.
        self._lookups = ThreadPoolExecutor(4)
        self._admitted: set[Client] = set()
        self._pending: dict[Client, str] = {}
        """Clients that are logging in or over a limit, oldest first, each with its origin."""

    async def accept(self, listener: socket.socket, host_key: asyncssh.SSHKey) -> None:
        """Accept connections from `listener` until cancelled."""
        loop, is_local = asyncio.get_running_loop(), listener.family == socket.AF_UNIX
        # A local client that is suspended keeps its place; a remote one may have vanished.
        options = ssh_options(host_key, keepalive_interval=0 if is_local else 60)
        listener.setblocking(False)
        while True:
            try:
                sock, address = await loop.sock_accept(listener)
            except OSError as error:
                log.error("cannot accept a connection: %s", error)
                await asyncio.sleep(1)
                continue
            task = asyncio.create_task(self._handshake(sock, address, options))
            self._handshakes.add(task)
            task.add_done_callback(self._handshakes.discard)
            await asyncio.sleep(0)

    def review_keys(self) -> None:
        """Drop remote people whose key was removed or now has another name or role."""
        people = self._keys.people() if self._keys else {}
        for client in list(self._admitted):
            if client.key and client.person and people.get(client.key.public_data) != client.person:
                self._audit.record("refused", who=client.person.name, reason="the key was changed")
                client.abort()

    async def close(self) -> None:
        """Drop every connection, after giving viewers a moment to read why their sessions ended."""
        for _ in range(100):
            if any(client.channel_count for client in self._admitted):
                await asyncio.sleep(0.01)
        for client in [*self._admitted, *self._pending]:
            client.abort()
        await asyncio.sleep(0.01)

    def owner_of(self, key: bytes) -> Person | None:
        """Return the person whom the key file lists for a public key, if any."""
        return self._keys.people().get(key) if self._keys else None

    def authenticated(self, client: Client) -> None:
        """Admit a client that has logged in, or mark it as refused if it is over a limit."""
        assert client.person
        limits, name = self._settings.limits, client.person.name
        own = sum(1 for other in self._admitted if other.person and other.person.name == name)
        if own >= limits.connections_per_person:
            client.refusal = f"the limit of {limits.connections_per_person} connections for {name}"
        elif len(self._admitted) >= limits.connections:
            client.refusal = f"the limit of {limits.connections} connections"
        if client.refusal:
            # It stays until it makes a request, since only the answer to one gets displayed.
            asyncio.get_running_loop().call_later(_REFUSED_LINGER_SECONDS, client.abort)
            return
        self._pending.pop(client, None)
        self._admitted.add(client)
        role = str(client.person.role)
        self._audit.record("connected", who=name, role=role, **_audit_fields(client))

    def lost(self, client: Client) -> None:
        """Forget a client that has gone, and log it if it offered only unlisted keys."""
        self._admitted.discard(client)
        origin = self._pending.pop(client, None)
        if origin and client.key and not client.refusal:
            self._audit.record_stranger(origin, reason="no listed key", **_audit_fields(client))

    def tunnel(self, client: Client, host: str, port: int) -> asyncssh.SSHListener | None:
        """Grant a request for port forwarding, if it is for the client's own tunnel."""
        person = client.person
        if person and person.may_start and client in self._admitted:
            tunnel = self._tunnels.get(person.name)
            if tunnel and (host, port) == (HOST, tunnel.port):
                self._audit.record("tunnel", who=person.name, port=port)
                return tunnel.join(client.connection)
        return None

    async def _handshake(
        self, sock: socket.socket, address: Any, options: asyncssh.SSHServerConnectionOptions
    ) -> None:
        """Take a new socket as far as a logged-in SSH connection, or close it."""
        if sock.family == socket.AF_UNIX:
            if not (client := await self._identify_local(sock)):
                return
        else:
            client = self._add_pending(address[0], {"address": address[0]})
        try:
            await asyncssh.run_server(sock, None, options, server_factory=lambda: client)
        except Exception as error:  # A stranger's bytes can raise more than asyncssh's own errors.
            log.debug("a connection ended before its login: %s", error)
            self.lost(client)
            if not hasattr(client, "connection"):
                sock.close()

    async def _identify_local(self, sock: socket.socket) -> Client | None:
        """Find the account and role behind a Unix socket. A stranger is told why, and dropped."""
        pid, uid, gids = access.peer_credentials(sock)
        origin, facts = f"uid {uid}", {"uid": uid, "pid": pid}
        client = self._add_pending(origin, dict(facts))
        name = None

        def look_up() -> Person:
            nonlocal name
            peer, groups = access.identify(pid, uid, gids), access.role_groups(self._settings)
            name = peer.name
            return access.admit(peer, self._agent, groups, self._settings.group)

        try:
            client.lookup = asyncio.wrap_future(self._lookups.submit(look_up))
            client.person = await client.lookup
            return client
        except BridgeRefused as error:
            self._audit.record_stranger(origin, who=name, reason=str(error), **facts)
            with suppress(OSError):
                sock.send(f"{error}\r\n".encode(), socket.MSG_DONTWAIT)
            return None
        finally:
            if not client.person:
                self.lost(client)
                sock.close()

    def _add_pending(self, origin: str, facts: dict[str, object]) -> Client:
        """Count a client among those that are logging in.

        At the limit, the origin with the most loses its oldest, so silent connections never keep
        others out.
        """
        if len(self._pending) >= MAX_HANDSHAKES:
            origins = list(self._pending.values())
            busiest = max(origins, key=origins.count)
            oldest = list(self._pending)[origins.index(busiest)]
            del self._pending[oldest]
            oldest.abort()
        client = Client(self, self._serve_channel, facts)
        self._pending[client] = origin
        return client

    async def _serve_channel(self, client: Client, channel: Channel) -> int:
        """Serve one command or call, and turn a refusal into a message and an exit status."""
        try:
            if client.refusal:
                advice = "close one, or raise it under [limits]"
                raise BridgeRefused("limit", f"{client.refusal} is reached: {advice}")
            return await self._serve(channel)
        except BridgeRefused as error:
            if error.code in ("forbidden", "limit", "program"):
                self._audit.record("refused", who=channel.person.name, reason=str(error))
            if channel.is_call:
                calls.refuse(channel, error)
            else:
                channel.say(str(error))
            return _EXIT_STATUS.get(error.code, 1)


def _audit_fields(client: Client) -> dict[str, object]:
    return client.origin | ({"key": client.key.get_fingerprint()} if client.key else {})
