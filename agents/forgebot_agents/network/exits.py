"""Holds a sealed run's current rights, and opens the connections that they allow."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import h11

from forgebot_agents.network import destinations, dialling
from forgebot_agents.network.destinations import Destination
from forgebot_agents.network.dialling import Dialler, HostProxy, PrivateAddress
from forgebot_agents.network.messages import Rejection
from forgebot_agents.network.plan import AgentPlan, Plan
from forgebot_agents.network.traffic import Count, Meter

_OPERATOR_ONLY = "Only the operator can open it, by adding it to `network` in forgebot's config."


class Exits:
    """The ways out of a run. `say` tells the transcript of a refusal."""

    def __init__(
        self,
        plan: Plan,
        meter: Meter,
        say: Callable[[str], None],
        before_gateway: Callable[[], Awaitable[None]],
    ) -> None:
        self._plan, self._meter, self._say = plan, meter, say
        self._before_gateway = before_gateway
        self._granted: tuple[Destination, ...] = ()
        self._open: dict[asyncio.Task[Any], Destination] = {}
        self.use(plan.no_agent)

    def use(self, agent: AgentPlan) -> None:
        """Open this agent's provider, and close the last one's."""
        self._dialler = Dialler(agent.env)
        self._by_operator = (self._plan.gateway, *self._plan.listed, *agent.hosts)
        self._cut_off()

    def grant(self, hosts: Iterable[str]) -> None:
        """Replace the hosts that were allowed in the thread."""
        self._granted = tuple(map(destinations.parse, hosts))
        self._cut_off()

    @contextmanager
    def to(self, target: Destination) -> Iterator["Exit"]:
        """Let the current task reach a host for as long as that is allowed. Raises Rejection."""
        if not self._is_listed(target):
            raise self.refusal(target, is_private=target.looks_private)
        task = asyncio.current_task()
        assert task
        self._open[task] = target
        try:
            is_gateway = target == self._plan.gateway
            # The gateway is never behind the host's proxy, and its traffic is not the run's news.
            dialler = Dialler({}) if is_gateway else self._dialler
            meter = None if is_gateway else self._meter
            yield Exit(self, target, dialler, self._by_operator, meter)
        finally:
            del self._open[task]

    async def ready_for(self, target: Destination) -> None:
        """Wait until a connection to this host may be opened."""
        if target == self._plan.gateway:
            await self._before_gateway()

    def refusal(self, target: Destination, *, is_private: bool) -> Rejection:
        """Count a refusal, and word it so that the agent knows how to ask."""
        if self._meter.refused(target):
            self._say(f"Blocked: {target.label}")
        if is_private:
            return Rejection(403, f"{target.label} is a private address. {_OPERATOR_ONLY}")
        advice = _OPERATOR_ONLY
        if self._plan.launch.network_requests:
            advice = (
                f'To ask for it, run: forgebot-agent allow {target.label} "REASON". '
                f"Or a person can write `/allow {target.label}` to the bot."
            )
        return Rejection(403, f"This sealed run may not reach {target.label}. {advice}")

    def _is_listed(self, target: Destination) -> bool:
        return destinations.is_listed(target, (*self._by_operator, *self._granted))

    def _cut_off(self) -> None:
        for task, target in self._open.items():
            if not self._is_listed(target):
                task.cancel()


class Exit:
    """The way to one listed host. Its methods raise Rejection if they cannot connect."""

    def __init__(
        self,
        exits: Exits,
        target: Destination,
        dialler: Dialler,
        by_operator: tuple[Destination, ...],
        meter: Meter | None,
    ) -> None:
        self._exits, self._target, self._dialler = exits, target, dialler
        self._by_operator, self._meter = by_operator, meter
        self.count = Count()
        """Where to add the bytes of the connection, once it is open."""

    async def stream(self) -> tuple[socket.socket, bytes]:
        """Open a stream, and return it with what the host has said so far."""
        await self._exits.ready_for(self._target)
        with self._connecting():
            return await self._dialler.tunnel(self._target, self._by_operator)

    async def for_plain_http(self) -> tuple[socket.socket, HostProxy | None]:
        """Open a connection for unencrypted requests, and name the proxy if it leads to one."""
        await self._exits.ready_for(self._target)
        proxy = self._dialler.proxy_for(self._target, "http")
        with self._connecting():
            return await self._dialler.dial(self._target, self._by_operator, proxy), proxy

    @contextmanager
    def _connecting(self) -> Iterator[None]:
        try:
            yield
        except PrivateAddress:
            raise self._exits.refusal(self._target, is_private=True) from None
        except (OSError, h11.ProtocolError) as error:
            reason = str(error) or f"no answer in {dialling.CONNECT_SECONDS} s"
            raise Rejection(502, f"{self._target} cannot be reached: {reason}") from None
        if self._meter:
            self.count = self._meter.reached(self._target)
