"""A sealed run's network, as the rest of the runner sees it."""

import os
import socket
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from forgebot_agents import environment, wire
from forgebot_agents.errors import SandboxError
from forgebot_agents.network.namespace import Namespace
from forgebot_agents.network.plan import Plan
from forgebot_agents.profiles import Profile

if TYPE_CHECKING:
    from forgebot_agents.network.exits import Exits
    from forgebot_agents.network.listeners import Listeners
    from forgebot_agents.network.traffic import Meter


class RunNetwork:
    """The namespace, proxy and relays of one session. Call `open` first and `close` last."""

    def __init__(
        self,
        launch: wire.Launch,
        report: Callable[[wire.Event], None],
        before_gateway: Callable[[], Awaitable[None]],
    ) -> None:
        """Each of the run's connections to the gateway waits for `before_gateway`."""
        self._report, self._before_gateway = report, before_gateway
        self._base = environment.from_account(os.environ, Path.home())
        self._plan = Plan(launch, self._base)
        self.launch = self._plan.launch
        """The launch with placeholders for its API keys. Everything else must use this one."""
        self._granted: Iterable[str] = launch.granted
        self._agent: str | None = None
        self._namespace: Namespace | None = None
        self._meter: Meter | None = None
        self._exits: Exits | None = None
        self._listeners: Listeners | None = None

    @property
    def processes(self) -> set[int]:
        """The runner's children that must live as long as the run."""
        return {self._namespace.process.pid} if self._namespace else set()

    async def open(self, say: Callable[[str], None]) -> list[str]:
        """Make the network, and return the words that put a command in it. Raises SandboxError."""
        try:
            self._namespace = Namespace(self._base)
            # These load while the namespace is being made.
            from forgebot_agents.network import exits, listeners, traffic

            entry = await self._namespace.ready()
            self._meter = traffic.Meter(self._report)
            self._exits = exits.Exits(self._plan, self._meter, say, self._before_gateway)
            self._exits.grant(self._granted)
            self._listeners = listeners.Listeners(self._plan, self._namespace, self._exits)
        except OSError as error:
            raise SandboxError(f"The run's own network could not be made: {error}") from error
        return entry

    def grant(self, hosts: Iterable[str]) -> None:
        """Replace the hosts that were allowed in the thread, and cut off those that have gone."""
        self._granted = hosts
        if self._exits:
            self._exits.grant(hosts)

    def use(self, profile: Profile) -> dict[str, str]:
        """Open one agent's providers and no other's. Return the base URLs that it must use."""
        assert self._exits
        assert self._listeners
        assert self._meter
        self._meter.is_agent_starting = profile.built_in is not None
        name = next(name for name, each in self.launch.agents.items() if each is profile)
        agent = self._plan.agents[name]
        if name != self._agent:
            self._agent = None
            self._exits.use(agent)
            self._listeners.use(agent)
            self._agent = name
        return agent.base_urls

    def note_tool_call(self) -> None:
        """Learn that the agent has begun its work, so that what is blocked now is the task's."""
        if self._meter:
            self._meter.is_agent_starting = False

    def new_socket(self, family: int) -> socket.socket:
        """Return a TCP socket that belongs to the run's network."""
        assert self._namespace
        return self._namespace.new_socket(family)

    def way_in(self, port: int) -> str:
        """Return the name of a Unix socket through which the runner reaches a port of the run."""
        assert self._listeners
        return self._listeners.way_in(port)

    def close(self) -> None:
        """Report the last figures, and end the network."""
        for part in (self._listeners, self._meter, self._namespace):
            if part:
                part.close()
