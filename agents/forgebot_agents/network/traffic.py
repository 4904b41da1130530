"""Counts what a run sends to each host, and which hosts it was refused."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from forgebot_agents import wire
from forgebot_agents.network.destinations import Destination, is_listed, parse

REPORT_SECONDS, REFUSAL_SECONDS = 30, 0.5
MOST_HOSTS = 200
"""How many reached hosts are counted by name, and how many refused ones."""
OTHERS = "(other hosts)"
_HOUSEKEEPING = """
    *.anthropic.com *.claude.com claude.ai *.claude.ai *.datadoghq.com *.sentry.io *.statsig.com
    statsigapi.net *.growthbook.io chatgpt.com *.chatgpt.com play.googleapis.com pi.dev models.dev
    opencode.ai *.opencode.ai
"""
HOUSEKEEPING = tuple(map(parse, _HOUSEKEEPING.split()))
"""Hosts that agents call by themselves, for telemetry, updates and catalogues, and work without."""
AT_START = tuple(map(parse, ("github.com", "*.github.com", "registry.npmjs.org")))
"""Where agents look for plugins as they start. After a tool call, the task may need them."""


@dataclass
class Count:
    """One host's figures since the last report."""

    sent: int = 0
    received: int = 0
    connections: int = 0
    refusals: int = 0


class Meter:
    """Collects the figures, and reports what is new from time to time."""

    def __init__(self, report: Callable[[wire.Event], None]) -> None:
        self._report = report
        self._counts: dict[str, Count] = {}
        self._reached: set[str] = set()
        self._refused: set[str] = set()
        self._news: set[str] = set()
        self.is_agent_starting = False
        self._timer = asyncio.get_running_loop().call_later(REPORT_SECONDS, self._tick)

    def reached(self, target: Destination) -> Count:
        """Count a connection, and return where to add its bytes."""
        count = self._counts.setdefault(_name(target, self._reached), Count())
        count.connections += 1
        return count

    def refused(self, target: Destination) -> bool:
        """Count a refusal, and tell whether it is news for people."""
        name = _name(target, self._refused)
        self._counts.setdefault(name, Count()).refusals += 1
        if name == OTHERS or name in self._news or self._is_noise(target):
            return False
        self._news.add(name)
        loop = asyncio.get_running_loop()
        if self._timer.when() > loop.time() + REFUSAL_SECONDS:
            self._timer.cancel()
            self._timer = loop.call_later(REFUSAL_SECONDS, self._tick)
        return True

    def _is_noise(self, target: Destination) -> bool:
        if self.is_agent_starting and is_listed(target, AT_START):
            return True
        return is_listed(target, HOUSEKEEPING) and not target.host.startswith("docs.")

    def close(self) -> None:
        self._timer.cancel()
        self._flush()

    def _tick(self) -> None:
        self._flush()
        self._timer = asyncio.get_running_loop().call_later(REPORT_SECONDS, self._tick)

    def _flush(self) -> None:
        news = []
        for name, count in self._counts.items():
            if count != Count():
                is_noise = name in self._refused and name not in self._news
                news.append(wire.HostTraffic(host=name, is_noise=is_noise, **vars(count)))
                vars(count).update(vars(Count()))  # In place, since open connections add to it.
        if news:
            self._report(wire.Traffic(hosts=tuple(news)))


def _name(target: Destination, named: set[str]) -> str:
    if len(named) < MOST_HOSTS:
        named.add(target.label)
    return target.label if target.label in named else OTHERS
