"""Turns a request for a program into a launch on this machine, with its limits."""

import asyncio
import hashlib
from pathlib import Path

from aaau.server.account import AgentAccount
from aaau.server.settings import MIB, Settings
from aaau.spawn import cgroups, markers
from aaau.spawn.launch import Launch
from aaau.spawn.spawner import Child, Spawner
from aaau.terminal.emulator import Size
from aaau.wire import Start


class Launcher:
    """Starts sessions' programs with the agent account, environment and limits of the settings."""

    def __init__(self, settings: Settings, agent: AgentAccount, marker_folder: Path) -> None:
        """Wait until the sessions of an earlier server on this socket are gone, then get ready."""
        for marker in list(marker_folder.iterdir()):
            markers.clear(marker)
        self._settings = settings
        self._agent = agent
        self._markers = marker_folder
        self._cgroup = cgroups.usable_parent() if settings.cgroups else None
        self._cgroup_prefix = "aaau-" + hashlib.sha256(bytes(marker_folder)).hexdigest()[:8]
        self._limited = bool(settings.limits.memory_mib or settings.limits.processes)
        # Even with no limits of our own: a session may ask for some, and by then it is too late.
        self._kernel_limits = bool(self._cgroup and cgroups.enable_limits(self._cgroup))
        self._spawner = Spawner()

    def describe(self) -> str:
        """Say how sessions are ended and limited on this machine, for the start-up log."""
        text = f"sessions are ended through {'cgroups' if self._cgroup else 'a subreaper'}"
        if self._limited:
            how = "enforced by the kernel" if self._kernel_limits else "checked four times a second"
            text += f", and their limits are {how}"
        return text

    async def spawn(self, request: Start, size: Size, handover: bytes | None) -> Child:
        agent, limits = self._agent, self._settings.limits
        launch = Launch(
            command=list(request.command),
            env=agent.environment(self._settings, request.id, request.env),
            home=agent.home,
            columns=size.columns,
            rows=size.rows,
            uid=agent.uid,
            gid=agent.gid,
            groups=await asyncio.to_thread(agent.groups),
            marker=str(self._markers / request.id),
            cgroup=f"{self._cgroup}/{self._cgroup_prefix}-{request.id}" if self._cgroup else None,
            kernel_limits=self._kernel_limits,
            memory_bytes=_lowest(limits.memory_mib, request.memory_mib) * MIB,
            processes=_lowest(limits.processes, request.processes),
        )
        return await self._spawner.spawn(launch, handover)

    def close(self) -> None:
        self._spawner.close()


def _lowest(*limits: int) -> int:
    """Return the lowest of some limits, where 0 stands for none."""
    return min(filter(None, limits), default=0)
