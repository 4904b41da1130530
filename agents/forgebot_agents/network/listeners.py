"""Listens on a sealed run's loopback: its proxy, its forwarded ports and its model relays."""

import asyncio
import errno
import os
import socket
import sys
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial

import h11

from forgebot_agents.network import proxy, pump
from forgebot_agents.network.destinations import Destination
from forgebot_agents.network.exits import Exits
from forgebot_agents.network.namespace import Namespace
from forgebot_agents.network.plan import AgentPlan, Plan
from forgebot_agents.network.relay import Relay
from forgebot_agents.network.traffic import Count

Handler = Callable[[socket.socket], Awaitable[None]]

MOST_CONNECTIONS = 300
"""Further ones wait. Each takes two of the runner's descriptors, of which it may have 1,024."""
RETRY_SECONDS = 0.1


class Listeners:
    """The runner's ports in a run's network. Raises OSError if one cannot be opened."""

    def __init__(self, plan: Plan, namespace: Namespace, exits: Exits) -> None:
        self._namespace, self._exits = namespace, exits
        self._listening: dict[socket.socket, asyncio.Task[None]] = {}
        self._serving: dict[asyncio.Task[None], socket.socket] = {}
        self._forwarded: set[tuple[str, int]] = set()
        self._accept(namespace.listen("127.0.0.1", plan.proxy_port), partial(proxy.serve, exits))
        self._forward([plan.gateway, *plan.listed])
        self._lasting, self._lasting_ports = set(self._listening), set(self._forwarded)

    def use(self, agent: AgentPlan) -> None:
        """Open this agent's ports in place of the last one's."""
        self._stop(set(self._listening) - self._lasting)
        self._forwarded = set(self._lasting_ports)
        for keyed in agent.keyed:
            relay = Relay(self._exits, keyed, agent.env)
            self._accept(self._namespace.listen("127.0.0.1", keyed.port), relay.serve)
        self._forward(agent.hosts)

    def way_in(self, port: int) -> str:
        """Return the name of a Unix socket, on the host, that leads the runner to a port."""

        async def join(outer: socket.socket) -> None:
            # Any account on the host can connect to an abstract name.
            caller = outer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4)
            if int.from_bytes(caller, sys.byteorder) != os.getpid():
                return
            with self._namespace.new_socket() as inner:
                await asyncio.get_running_loop().sock_connect(inner, ("127.0.0.1", port))
                await pump.both_ways(inner, outer, Count())

        listener = socket.socket(socket.AF_UNIX)
        listener.setblocking(False)
        listener.bind("")  # Linux picks an abstract name.
        listener.listen()
        self._accept(listener, join)
        return str(listener.getsockname().decode())

    def close(self) -> None:
        self._stop(set(self._listening))

    def _forward(self, entries: Iterable[Destination]) -> None:
        for entry in entries:
            if not (entry.is_loopback and entry.port):
                continue
            serve = partial(proxy.forward, self._exits, entry)
            for address in [entry.host] if entry.address else ["127.0.0.1", "::1"]:
                if (address, entry.port) in self._forwarded:
                    continue
                try:
                    self._accept(self._namespace.listen(address, entry.port), serve)
                except OSError as error:
                    lacks_ipv6 = error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
                    if entry.address or not lacks_ipv6:
                        raise OSError(f"{entry} cannot be forwarded: {error.strerror}") from None
                self._forwarded.add((address, entry.port))

    def _accept(self, listener: socket.socket, handler: Handler) -> None:
        loop = asyncio.get_running_loop()

        async def serve(connection: socket.socket) -> None:
            with suppress(OSError, h11.ProtocolError):
                if connection.family != socket.AF_UNIX:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                await handler(connection)

        def finished(connection: socket.socket, task: asyncio.Task[None]) -> None:
            del self._serving[task]
            connection.close()

        async def accept() -> None:
            while True:
                while len(self._serving) >= MOST_CONNECTIONS:
                    await asyncio.wait(self._serving, return_when=asyncio.FIRST_COMPLETED)
                try:
                    connection, _ = await loop.sock_accept(listener)
                except OSError:  # Out of descriptors, or the client has gone again.
                    await asyncio.sleep(RETRY_SECONDS)
                    continue
                task = asyncio.create_task(serve(connection))
                self._serving[task] = listener
                task.add_done_callback(partial(finished, connection))

        self._listening[listener] = task = asyncio.create_task(accept())
        task.add_done_callback(lambda _: listener.close())

    def _stop(self, listeners: set[socket.socket]) -> None:
        for listener in listeners:
            self._listening.pop(listener).cancel()
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # The port is free at once, for the next agent.
        for task, listener in self._serving.items():
            if listener in listeners:
                task.cancel()
