"""Cuts a thread's wait for the forge short when it would hold up a stop, or another thread."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from sqlmodel import Session

from forgebot.forges.stalls import Errand
from forgebot.gateway import Gateway
from forgebot.model import wording
from forgebot.model.state import Run
from forgebot.runs.hosts import capacity
from forgebot.store.tables import SessionRow

T = TypeVar("T")

LOOK_SECONDS = 0.25
CONTENDED_PATIENCE_SECONDS = 3
"""How long one request of a launch may go unanswered while another thread waits for its slot."""


class Asking:
    """One thread's check or launch, during which that thread makes no decision."""

    def __init__(self, gateway: Gateway, errand: Errand, stopped: asyncio.Event) -> None:
        self._db, self._errand, self._stopped = gateway.db, errand, stopped

    async def run(
        self, run: Run, work: Coroutine[Any, Any, T], if_slow: Callable[[str], T]
    ) -> T | None:
        """Return the result of `work`, or `if_slow` of the reason, or None after a stop.

        The work is only abandoned while it waits for the forge, so never half way into a session.
        """
        waits, task = self._errand.waits, asyncio.create_task(work)
        try:
            while not (await asyncio.wait([task], timeout=LOOK_SECONDS))[0]:
                waited = waits[0].seconds if waits else 0
                is_too_long = await self._is_too_long(run, waited)
                if task.done() or not waits:
                    continue
                if self._stopped.is_set():
                    return None
                if is_too_long:
                    return if_slow(wording.forge_silent(waited))
            return task.result()
        finally:
            if task.cancel():
                await asyncio.gather(task, return_exceptions=True)

    async def _is_too_long(self, run: Run, waited: float) -> bool:
        def is_contended(db: Session) -> bool:
            return capacity.waiting(db, db.get_one(SessionRow, run.session).host) > 0

        if run.launched:
            return waited > run.patience  # Its runner's events are waiting.
        # The one run that tries a stalled repository again gets all its time.
        may_yield = waited > CONTENDED_PATIENCE_SECONDS and not run.is_probe
        return may_yield and await self._db.read(is_contended)
