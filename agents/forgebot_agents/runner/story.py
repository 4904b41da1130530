"""Reports the transcript and the workspace's diff, which the run's page shows."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from forgebot_agents import wire
from forgebot_agents.runner.text import shorten

BATCH_SECONDS, BATCH_CHARACTERS = 1, 500_000
LONGEST_ITEM = 50_000
MOST_CHARACTERS = 10_000_000
"""For programs' output in one session, and as much again for everything else."""
LEAST_SIZE = 200
"""What even the shortest item counts as, since each becomes a row of the database."""
SHORTEST_PAUSE, LONGEST_PAUSE = 3, 30
PAUSE_PER_SECOND_OF_GIT = 20


class TranscriptReports:
    """Collects the transcript's items, and reports them once a second."""

    def __init__(self, report: Callable[[wire.Event], None]) -> None:
        self._report = report
        self._items: list[wire.TranscriptItem] = []
        self._size = 0
        self._used: Counter[str] = Counter()
        self._timer: asyncio.TimerHandle | None = None
        self.has_news = False
        """Set by each item. Whoever reads it clears it."""

    def add(self, kind: str, text: str) -> None:
        """Take an item that is already masked."""
        self.has_news = True
        budget = "programs' output" if kind in ("result", "output") else "text"
        if self._used[budget] > MOST_CHARACTERS:
            return
        # Output and a `command` agent's text come line by line.
        earlier = ""
        if self._items and self._items[-1].kind == kind:
            fits = len(self._items[-1].text) + len(text) < LONGEST_ITEM
            if kind == "output" or (kind == "text" and fits):
                earlier = self._items.pop().text + "\n"
        text = shorten(earlier + text, LONGEST_ITEM)
        self._items.append(wire.TranscriptItem(kind, text))
        size = len(text) - len(earlier) + (1 if earlier else LEAST_SIZE)
        self._size += size
        self._used[budget] += size
        if self._used[budget] > MOST_CHARACTERS:
            notice = f"The transcript keeps no more {budget}. The recording has the rest."
            self._items.append(wire.TranscriptItem("notice", notice))
        if self._size > BATCH_CHARACTERS:
            self.flush()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(BATCH_SECONDS, self.flush)

    def flush(self) -> None:
        """Report now what has been collected."""
        if self._timer:
            self._timer.cancel()
        if self._items:
            self._report(wire.Transcribed(items=tuple(self._items)))
        self._items, self._size, self._timer = [], 0, None


class ChangeReports:
    """Reports the workspace's diff whenever it is another than last time."""

    def __init__(
        self, read: Callable[[], Awaitable[wire.Changed]], report: Callable[[wire.Event], None]
    ) -> None:
        self._read, self._report = read, report
        self._last = wire.Changed()

    async def follow(self, transcript: TranscriptReports) -> None:
        """Look until cancelled: soon after the agent has done something, then ever less often."""
        looked_at, pause = time.monotonic(), SHORTEST_PAUSE
        while True:
            await asyncio.sleep(SHORTEST_PAUSE)
            if transcript.has_news or time.monotonic() - looked_at > pause:
                pause = SHORTEST_PAUSE if transcript.has_news else min(2 * pause, LONGEST_PAUSE)
                transcript.has_news, began = False, time.monotonic()
                await self.look()
                looked_at = time.monotonic()
                # In a large repository, this must not take the machine from the agent.
                rest = (looked_at - began) * PAUSE_PER_SECOND_OF_GIT - SHORTEST_PAUSE
                await asyncio.sleep(min(rest, LONGEST_PAUSE))

    async def look(self) -> None:
        if (changed := await self._read()) != self._last:
            self._last = changed
            self._report(changed)
