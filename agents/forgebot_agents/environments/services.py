"""Starts a table's `services`, waits for their ports, and notices when one dies."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from forgebot_agents import wire
from forgebot_agents.environments.bench import Workbench
from forgebot_agents.environments.setup import how_it_ended, quoted
from forgebot_agents.shell import SH

START_SECONDS = 120
LOOK_SECONDS = 0.02
SETTLE_SECONDS = 0.1
"""How long a service with no port is watched, so that the agent hears of one that cannot start."""
DAEMON_SECONDS = 10
LAST_BYTES = 2000
_LOGGED = 'log=$1; shift; exec "$@" >"$log" 2>&1'
_LOOPBACK = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))


class Service:
    """One service, in a sandbox of its own that shares the run's files and network."""

    def __init__(
        self, bench: Workbench, env: dict[str, str], wanted: wire.Service, log: Path
    ) -> None:
        self._bench, self._wanted, self._log = bench, wanted, log
        self._shell = bench.new_shell(env)
        self._tasks: list[asyncio.Task[object]] = []
        self._name = f"The service {quoted(wanted.command)}"

    @property
    def description(self) -> str:
        port = f" on port {self._wanted.port} of 127.0.0.1" if self._wanted.port else ""
        return f"{quoted(self._wanted.command)}{port}, with its output in {self._log}"

    async def start(self, died: Callable[[str], None]) -> str:
        """Start it, and return what is wrong with it, or "". A later death goes to `died`."""
        port = self._wanted.port
        if port and await self._is_listening(port):
            return f"{self._name} was not started, since port {port} is in use."
        self._bench.transcript.say(f"Starting the service {quoted(self._wanted.command)}")
        self._tasks.append(running := asyncio.create_task(self._run()))
        await asyncio.wait([running], timeout=0 if port else SETTLE_SECONDS)
        patience = min(START_SECONDS, self._bench.launch.stall_seconds or START_SECONDS)
        deadline = asyncio.get_running_loop().time() + patience
        while port and not running.done() and not await self._is_listening(port):
            if asyncio.get_running_loop().time() > deadline:
                late = f"is not listening on port {port} after {patience:.0f} s"
                return await self._with_output(late)
            await asyncio.wait([running], timeout=LOOK_SECONDS)
        if running.done():
            return running.result()

        async def watch() -> None:
            died(await running)

        self._tasks.append(asyncio.create_task(watch()))
        return ""

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._shell.close()

    async def _run(self) -> str:
        """Run the command, and return a description of its death."""
        argv = (SH, "-c", _LOGGED, "service", str(self._log), *self._wanted.command)
        try:
            status = await self._shell.run(argv, lambda _: None)
        except OSError as error:
            return f"{self._name} could not be started: {error}"
        if not status:
            # It may have left a daemon behind, which only its port can tell.
            while port := self._wanted.port:
                await asyncio.sleep(DAEMON_SECONDS)
                if not await self._is_listening(port):
                    break
        return await self._with_output(how_it_ended(status))

    async def _with_output(self, what: str) -> str:
        # The run can replace the log with a link, so it is read from inside.
        shell, end = self._bench.new_shell(self._bench.env), bytearray()
        try:
            with suppress(OSError):
                tail = ("tail", "-c", str(LAST_BYTES), str(self._log))
                await asyncio.wait_for(shell.run(tail, end.extend), 10)
        finally:
            shell.close()
        output = self._bench.transcript.clean(end[:LAST_BYTES].decode(errors="replace"))
        return f"{self._name} {what}.\n{output}".strip()

    async def _is_listening(self, port: int) -> bool:
        for family, address in _LOOPBACK:
            with suppress(OSError), self._bench.new_socket(family) as probe:
                probe.setblocking(False)
                async with asyncio.timeout(1):
                    await asyncio.get_running_loop().sock_connect(probe, (address, port))
                # On loopback, a socket that is given the very port that it asks for meets itself.
                return bool(probe.getsockname() != probe.getpeername())
        return False
