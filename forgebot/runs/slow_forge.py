"""Cuts a thread's wait for the forge short when it would hold up a stop, or another thread."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from sqlmodel import Session, col, select

from forgebot.forges.stalls import Errand
from forgebot.gateway import Gateway
from forgebot.model import wording
from forgebot.model.inputs import Reported
from forgebot.model.state import Run
from forgebot.runs import inbox
from forgebot.runs.hosts import capacity
from forgebot.store.database import Transaction
from forgebot.store.tables import SessionRow, ThreadRow
from forgebot_agents import wire

T = TypeVar("T")

LOOK_SECONDS = 0.25
CONTENDED_PATIENCE_SECONDS = 3
"""How long a launch or a fetch may go unanswered while another repository waits for its slot."""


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
            session = db.get_one(SessionRow, run.session)
            thread = db.get_one(ThreadRow, session.thread_id)
            return session.host in capacity.wanted_by_others(db, [(thread.forge, thread.repo_id)])

        if run.launched:
            return waited > run.patience  # Its runner's events are waiting.
        # The one run that tries a stalled repository again gets all its time.
        may_yield = waited > CONTENDED_PATIENCE_SECONDS and not run.is_probe
        return may_yield and await self._db.read(is_contended)


async def make_room(gateway: Gateway) -> None:
    """Cut a repository whose git is silent down to one checkout on a host where others wait."""

    def give_up(tx: Transaction) -> None:
        detail = "The forge does not answer git, and other repositories wait for a slot."
        stall = wire.PreparationFailed(step="checkout", detail=detail, stalled=True)
        for row in _spare_checkouts(tx, silent):
            inbox.append(tx, row.thread_id, Reported(session=row.id, event=stall))

    if not (silent := gateway.stalls.silent_fetches(CONTENDED_PATIENCE_SECONDS)):
        return
    if await gateway.db.read(lambda db: _spare_checkouts(db, silent)):
        await gateway.db.write(give_up)


def _spare_checkouts(db: Session, repos: list[tuple[str, str]]) -> list[SessionRow]:
    """List these repositories' checkouts on hosts that others wait for, but for the first of each.

    They would only wait for that one's fetch.
    """
    wanted = capacity.wanted_by_others(db, repos)
    held = (
        select(SessionRow, ThreadRow)
        .join(ThreadRow, col(ThreadRow.id) == SessionRow.thread_id)
        .where(col(SessionRow.host).in_(wanted), col(SessionRow.slot) >= 0, SessionRow.launched)
    )
    checkouts: dict[tuple[str, str, str], list[tuple[float, SessionRow]]] = {}
    for session, thread in db.exec(held):
        run = inbox.state_of(thread).run if (thread.forge, thread.repo_id) in repos else None
        if run and run.phase == "starting" and not run.is_setting_up:
            key = session.host, thread.forge, thread.repo_id
            checkouts.setdefault(key, []).append((run.opened_at, session))
    in_order = (sorted(each, key=lambda pair: pair[0]) for each in checkouts.values())
    return [session for each in in_order for _, session in each[1:]]
