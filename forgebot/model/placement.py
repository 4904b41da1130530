"""Decides which hosts a thread may start on. No I/O."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from forgebot.config.hosts import HostSettings


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A host that a thread is allowed to use, with its current load and state."""

    name: str
    settings: HostSettings
    used: int = 0
    leaving: str | None = None
    """Why its threads go elsewhere: it is lost or drained."""
    hold: str | None = None
    """Why nothing starts there at the moment."""
    resting: Collection[str] = ()

    @property
    def free(self) -> int:
        return max(self.settings.capacity - self.used, 0)


def choices(
    allowed: Sequence[Candidate], home: str | None, named: str | None, sequence: Sequence[str]
) -> list[Candidate]:
    """List the best hosts for a thread, least loaded first. The list is never empty.

    `home` has the thread's workspace, `named` is the agent that the request asks for, and
    `sequence` holds the configured agents.
    """
    agents = [*filter(None, [named]), *sequence]
    able = _narrowed(allowed, lambda host: any(map(host.settings.has, agents)))
    staying = [host for host in able if not host.leaving]
    # With nowhere else to go, it keeps its workspace, even on a host that is lost.
    if at_home := [host for host in staying or able if host.name == home]:
        return at_home
    hosts = _narrowed(staying or able, lambda host: not named or host.settings.has(named))
    hosts = _narrowed(hosts, lambda host: not host.hold)
    hosts = _narrowed(
        hosts, lambda host: any(host.settings.has(a) and a not in host.resting for a in agents)
    )
    return sorted(hosts, key=lambda host: (host.used / host.settings.capacity, -host.free))


def _narrowed(
    hosts: Sequence[Candidate], is_better: Callable[[Candidate], bool]
) -> list[Candidate]:
    """Keep the better hosts, or all of them if none is better."""
    return list(filter(is_better, hosts)) or list(hosts)
