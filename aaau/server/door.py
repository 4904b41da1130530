"""Accepts connections, turns strangers away, and keeps the limits on the rest."""

import asyncio
import copy
import logging
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

import asyncssh

from aaau.errors import BridgeRefused
from aaau.server import access, calls
from aaau.server.access import Person
from aaau.server.agent import Agent
from aaau.server.audit import Audit
from aaau.server.channel import Channel
from aaau.server.connection import Client, Link, ssh_options
from aaau.server.keyfile import KeyFile
from aaau.server.settings import Settings
from aaau.server.tunnel import HOST, Tunnel

log = logging.getLogger(__name__)

MAX_HANDSHAKES = 128
_REFUSED_LINGER_SECONDS = 10
_EXIT_STATUS = {"invalid": 2, "program": 127}


class Door:
    def __init__(
        self,
        settings: Settings,
        agent: Agent,
        audit: Audit,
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
        self._admitted: set[Client] = set()
        self._unproved: dict[Client, str] = {}
        """Those in a handshake or over a limit, oldest first, with where each comes from."""

    async def accept(self, listener: socket.socket, host_key: asyncssh.SSHKey) -> None:
        loop, is_local = asyncio.get_running_loop(), listener.family == socket.AF_UNIX
        # A local client that is suspended keeps its place; a remote one may have vanished.
        options = ssh_options(host_key, keepalive_interval=0 if is_local else 60)
        listener.setblocking(False)
        while True:
            try:
                link, address = await loop.sock_accept(listener)
            except OSError as error:
                log.error("cannot accept a connection: %s", error)
                await asyncio.sleep(1)
                continue
            try:
                if client := self._meet_local(link) if is_local else self._meet(address[0]):
                    await self._shake_hands(client, link, options)
                    continue
            except OSError as error:
                log.debug("a connection failed at once: %s", error)
            link.close()
            await asyncio.sleep(0)

    def review_keys(self) -> None:
        """Drop remote people whose key was removed or now has another name or role."""
        people = self._keys.people() if self._keys else {}
        for client in list(self._admitted):
            if client.key and client.person and people.get(client.key.public_data) != client.person:
                self._audit.record("refused", who=client.person.name, reason="the key was changed")
                client.link.abort()

    async def close(self) -> None:
        """Viewers get a moment to read why their sessions ended."""
        for _ in range(100):
            if any(client.link.channel_count for client in self._admitted):
                await asyncio.sleep(0.01)
        for client in [*self._admitted, *self._unproved]:
            client.link.abort()
        await asyncio.sleep(0.01)

    def owner_of(self, key: bytes) -> Person | None:
        return self._keys.people().get(key) if self._keys else None

    def authenticated(self, client: Client) -> None:
        assert client.person
        limits, name = self._settings.limits, client.person.name
        own = sum(1 for other in self._admitted if other.person and other.person.name == name)
        if own >= limits.connections_per_person:
            client.refusal = f"the limit of {limits.connections_per_person} connections for {name}"
        elif len(self._admitted) >= limits.connections:
            client.refusal = f"the limit of {limits.connections} connections"
        if client.refusal:
            # It stays until it makes a request, since only the answer to one gets displayed.
            asyncio.get_running_loop().call_later(_REFUSED_LINGER_SECONDS, client.link.abort)
            return
        self._unproved.pop(client, None)
        self._admitted.add(client)
        self._audit.record("connected", who=name, role=str(client.person.role), **_whence(client))

    def lost(self, client: Client) -> None:
        self._admitted.discard(client)
        origin = self._unproved.pop(client, None)
        if origin and client.key and not client.refusal:
            self._audit.record_stranger(origin, reason="no listed key", **_whence(client))

    def tunnel(self, client: Client, host: str, port: int) -> asyncssh.SSHListener | None:
        person = client.person
        if person and person.may_start and client in self._admitted:
            tunnel = self._tunnels.get(person.name)
            if tunnel and (host, port) == (HOST, tunnel.port):
                self._audit.record("tunnel", who=person.name, port=port)
                return tunnel.join(client.link)
        return None

    def _meet_local(self, link: socket.socket) -> Client | None:
        peer = access.identify(link)
        groups = access.role_groups(self._settings)
        origin, facts = f"uid {peer.uid}", {"uid": peer.uid, "pid": peer.pid}
        try:
            person = access.admit(peer, self._agent, groups, self._settings.group)
        except BridgeRefused as error:
            self._audit.record_stranger(origin, who=peer.name, reason=str(error), **facts)
            with suppress(OSError):
                link.send(f"{error}\r\n".encode(), socket.MSG_DONTWAIT)
            return None
        return self._enter(origin, Client(self, self._answer, dict(facts), person))

    def _meet(self, address: str) -> Client:
        return self._enter(address, Client(self, self._answer, {"address": address}, None))

    def _enter(self, origin: str, client: Client) -> Client:
        """Silent connections never keep others out: the busiest origin loses its oldest."""
        if len(self._unproved) >= MAX_HANDSHAKES:
            origins = list(self._unproved.values())
            busiest = max(origins, key=origins.count)
            oldest = list(self._unproved)[origins.index(busiest)]
            del self._unproved[oldest]
            if hasattr(oldest, "link"):
                oldest.link.abort()
        self._unproved[client] = origin
        return client

    async def _shake_hands(
        self, client: Client, link: socket.socket, options: asyncssh.SSHServerConnectionOptions
    ) -> None:
        loop, options = asyncio.get_running_loop(), copy.copy(options)
        options.server_factory = options.protocol_factory = lambda: client
        try:
            await loop.connect_accepted_socket(lambda: Link(loop, options), link)
        except OSError:
            self.lost(client)
            raise

    async def _answer(self, client: Client, channel: Channel) -> int:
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


def _whence(client: Client) -> dict[str, object]:
    return client.origin | ({"key": client.key.get_fingerprint()} if client.key else {})
