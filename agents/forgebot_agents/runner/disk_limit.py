"""Measures a run's files from time to time, to end a run that would fill the disk."""

import asyncio
import math
import time
from collections.abc import Sequence
from pathlib import Path

from forgebot_agents.processes import in_thread
from forgebot_agents.storage import bytes_in

SAMPLE_SECONDS = 2
REST_FACTOR = 20
"""After a slow measurement the pause is this many times as long, which bounds their cost."""


class DiskLimit:
    """Decides when a run's files have grown too large.

    A thread that begins above the limit may grow by a tenth of it, or no run could tidy up.
    """

    def __init__(self, limit: float) -> None:
        self._limit, self._allowed = limit, math.inf

    def is_passed_by(self, used: int) -> bool:
        """Take the next measurement."""
        allowed = self._limit if used <= self._limit else used + self._limit / 10
        self._allowed = min(self._allowed, allowed)
        return used > self._allowed


async def until_passed(folders: Sequence[Path], limit: float) -> None:
    """Return once the folders together hold too many bytes."""
    rule = DiskLimit(limit)
    while True:
        began = time.monotonic()
        if rule.is_passed_by(await in_thread(lambda: bytes_in(*folders))):
            return
        await asyncio.sleep(max(SAMPLE_SECONDS, (time.monotonic() - began) * REST_FACTOR))
