"""The engine, which runs background jobs when they are woken."""

import asyncio
import time
from collections.abc import Iterable
from contextvars import Context

import structlog

from forgebot.engine.jobs import JobKind
from forgebot.errors import ForgebotError
from forgebot.retry import backoff

log = structlog.get_logger()


class Engine:
    """Runs jobs in this process, one call per key at a time.

    A wake during a call leads to one more call. A handler that raises is tried again after a
    growing pause. Nothing is stored: the sweep finds lost work in the database.
    """

    def __init__(self) -> None:
        self.kinds: dict[str, JobKind] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._again: set[str] = set()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._failures: dict[str, int] = {}
        self._closed = False

    def start(self, kinds: Iterable[JobKind]) -> None:
        """Register every kind of job, and wake those that run from the start."""
        for each in kinds:
            if self.kinds.setdefault(each.kind, each) is not each:
                raise ValueError(f"two kinds of job are called {each.kind}")
        for each in self.kinds.values():
            for name in each.at_start:
                self.wake(f"{each.kind}:{name}")

    def wake(self, key: str, at: float = 0) -> None:
        """Run the job `kind:name` now, or at the given time. Raises KeyError for an unknown kind.

        Wakes before `start` and after `close` are dropped. The sweep finds their work.
        """
        if self._closed or not self.kinds or not self.kinds[key.partition(":")[0]].handler:
            return
        if (delay := at - time.time()) > 0:
            self._set_timer(key, delay)
        else:
            self._begin(key)

    def wake_all(self) -> None:
        """Call every waiting key now, and every running one again once it returns.

        A running handler may be about to name a time by a clock that has since been set back.
        """
        for key in [*self._timers, *self._running]:
            self.wake(key)

    async def close(self) -> None:
        self._closed = True
        for timer in self._timers.values():
            timer.cancel()
        tasks = list(self._running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _begin(self, key: str) -> None:
        if key in self._running:
            self._again.add(key)
        else:
            # A job takes over no context from whatever woke it.
            self._running[key] = asyncio.create_task(self._work(key), context=Context())

    def _set_timer(self, key: str, delay: float) -> None:
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(key):
            if timer.when() <= loop.time() + delay:
                return
            timer.cancel()
        self._timers[key] = loop.call_at(loop.time() + delay, self._ring, key)

    def _ring(self, key: str) -> None:
        del self._timers[key]
        self.wake(key)

    async def _work(self, key: str) -> None:
        self._again.discard(key)
        try:
            next_time = await self._call(key)
        finally:
            del self._running[key]
        if key in self._again:
            self.wake(key)
        elif next_time is not None:
            self.wake(key, next_time)

    async def _call(self, key: str) -> float | None:
        """Call a key's handler, and return when to call it next."""
        # The handler is about to name its next time, which replaces the old one.
        if timer := self._timers.pop(key, None):
            timer.cancel()
        structlog.contextvars.clear_contextvars()
        kind, _, name = key.partition(":")
        try:
            handler = self.kinds[kind].handler
            next_time = await handler(name) if handler else None
        except Exception as error:
            expected = isinstance(error, ForgebotError)
            log.error("work failed", key=key, error=str(error), exc_info=not expected)
            self._failures[key] = self._failures.get(key, 0) + 1
            return time.time() + backoff(self._failures[key], 0.5, 60)
        self._failures.pop(key, None)
        return next_time
