"""Limits how much work runs at once, in a way that work which hangs cannot use up."""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

PATIENCE_SECONDS = 1


async def borrow(room: asyncio.Semaphore) -> Callable[[], None]:
    """Take a place, and return the function that gives it back.

    The place comes back by itself after a second: what takes longer is waiting, not working.
    """

    def give_back() -> None:
        if not timer.cancelled():
            timer.cancel()
            room.release()

    await room.acquire()
    timer = asyncio.get_running_loop().call_later(PATIENCE_SECONDS, give_back)
    return give_back


class Turns:
    """Lets `each` run at once for one key, and `in_all` that have not yet proved slow."""

    def __init__(self, *, each: int, in_all: int) -> None:
        self._each = each
        self._shared = asyncio.Semaphore(in_all)
        self._own: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def take(self, key: Hashable) -> AsyncIterator[None]:
        async with self._own.setdefault(key, asyncio.Semaphore(self._each)):
            give_back = await borrow(self._shared)
            try:
                yield
            finally:
                give_back()
