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
        self._quiet = {OTHERS}
        self._timer = asyncio.get_running_loop().call_later(REPORT_SECONDS, self._tick)

    def reached(self, target: Destination) -> Count:
        """Count a connection, and return where to add its bytes."""
        count = self._counts.setdefault(_name(target, self._reached), Count())
        count.connections += 1
        return count

    def refused(self, target: Destination) -> bool:
        """Count a refusal, and tell whether it is news for people."""
        before = len(self._refused)
        name = _name(target, self._refused)
        self._counts.setdefault(name, Count()).refusals += 1
        if is_listed(target, HOUSEKEEPING):
            self._quiet.add(name)
        if name in self._quiet or len(self._refused) == before:
            return False
        loop = asyncio.get_running_loop()
        if self._timer.when() > loop.time() + REFUSAL_SECONDS:
            self._timer.cancel()
            self._timer = loop.call_later(REFUSAL_SECONDS, self._tick)
        return True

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
                news.append(
                    wire.HostTraffic(host=name, is_noise=name in self._quiet, **vars(count))
                )
                vars(count).update(vars(Count()))  # In place, since open connections add to it.
        if news:
            self._report(wire.Traffic(hosts=tuple(news)))


def _name(target: Destination, named: set[str]) -> str:
    if len(named) < MOST_HOSTS:
        named.add(target.label)
    return target.label if target.label in named else OTHERS
