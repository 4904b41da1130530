"""Reads the stored webhooks, and what polling has found: in order within a thread, and side by
side otherwise.

One job for each forge sorts the events into a lane for each thread. It asks the forge nothing, so
it keeps up whatever the lanes wait for. Lanes are only in memory. An event stays in the database
until it has been read, and reading it twice is harmless.
"""

import asyncio
import time
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import structlog
from sqlmodel import col, update

from forgebot.access.basis import FRESH_SECONDS
from forgebot.engine.turns import Turns
from forgebot.errors import GONE, ForgebotError, ForgeError, ForgeUnavailable, MalformedWebhook
from forgebot.forges.glance import Glance
from forgebot.forges.model import Event, Webhook
from forgebot.forges.watcher import PollHint
from forgebot.gateway import Gateway
from forgebot.intake import backlog, early_stops, repo_events, screening
from forgebot.intake.admit import admit
from forgebot.intake.backlog import Found, Stored
from forgebot.retry import RetryPolicy
from forgebot.runs.posting import is_status
from forgebot.spans import DAY
from forgebot.store.database import StoreUnavailable
from forgebot.store.tables import InboundEventRow
from forgebot.webhook_recorder import BURST, news_of

log = structlog.get_logger()

OUTAGE_RETRIES = RetryPolicy(1, 60, max_age=7 * DAY)
OTHER_RETRIES = RetryPolicy(1, 60, max_tries=10)
OUTAGE_TRIES_COUNTED = 7
"""How many tries an outage may use up. The rest are for a forge that comes back half ready."""
ORDER_KEPT_SECONDS = 600
"""How long a text that the forge fails on holds up its thread, before later ones may pass it."""
THREADS_OF_A_REPO = 4
QUIET_SECONDS = 0.1
"""Events that have been read are deleted after this pause, so that their effects go first."""
DELETED_AT_ONCE = 200


async def interpret(gateway: Gateway, forge: str) -> float | None:
    """Read a forge's stored events until none is due, and return when the next will be."""
    return await _Reader(gateway, forge).run() if forge in gateway.forges else None


@dataclass(eq=False)
class _Entry:
    """An event in its lane."""

    id: int
    repo_id: str
    names_bot: bool
    found: Found | None
    """The event itself. One that will have to wait is loaded again in its turn."""
    stop: Glance | None = None
    """Set once it has proved to be a `/stop`, and has been obeyed ahead of its turn."""
    hurry: asyncio.Task[None] | None = None
    """Obeys a `/stop` if its turn is slow in coming."""


class _Reader:
    """Sorts one forge's due events into lanes, and reads each lane with a task of its own."""

    def __init__(self, gateway: Gateway, name: str) -> None:
        self._gateway, self._db, self._name = gateway, gateway.db, name
        self._forge, self._gate = gateway.forges[name], gateway.gates[name]
        self._lanes: dict[object, deque[_Entry]] = {}
        self._known: set[int] = set()
        """The events that are in a lane, or have been read and not yet deleted."""
        self._done: list[int] = []
        self._delivered_at = 0.0
        # Apart, so that no amount of other talk keeps a mention from its turn.
        self._mentions = Turns(each=THREADS_OF_A_REPO, in_all=64)
        self._others = Turns(each=THREADS_OF_A_REPO, in_all=8)
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None

    async def run(self) -> float | None:
        try:
            with self._db.listen(news_of(self._name)) as news:
                await self._sort_until_idle(news)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
        return await self._db.read(lambda db: backlog.next_time(db, self._name))

    async def _sort_until_idle(self, news: asyncio.Event) -> None:
        news.set()
        tidied_at = time.monotonic()
        while self._known or news.is_set():
            if news.is_set():
                news.clear()
                # SQLite gives a deleted row's id out again, but none below one that it still has.
                look = partial(backlog.after, forge=self._forge, last_id=max([0, *self._known]))
                await self._sort(await self._db.read(look), news)
            with suppress(TimeoutError):
                async with asyncio.timeout(QUIET_SECONDS if self._known else 0):
                    await news.wait()
            if self._failure:
                raise self._failure
            is_overdue = time.monotonic() - tidied_at > (
                10 if self._gateway.recorder.is_busy else 1
            )
            while self._done and (is_overdue or not news.is_set()):
                await self._forget()
            if is_overdue:
                look = partial(backlog.besides, forge=self._forge, known=set(self._known))
                await self._sort(await self._db.read(look), news)
                tidied_at = time.monotonic()

    async def _sort(self, batch: list[Found], news: asyncio.Event) -> None:
        mentions = 0
        for found in batch:
            row, said = found.row, found.glance.said
            self._known.add(row.id)
            if not (row.polled or row.tries):
                self._delivered_at = max(self._delivered_at, row.received_at)
            if said and not row.polled and screening.is_noise(self._gate, said):
                _pass_over(self._gateway, self._name, found.glance)
                self._done.append(row.id)
            else:
                mentions += self._queue(found).names_bot
        if backlog.is_full(batch):
            news.set()
        if mentions >= BURST:
            await self._gateway.recorder.give_way()

    def _queue(self, found: Found) -> _Entry:
        glance = found.glance
        # A webhook with no `said` may be a new issue. The others of that kind are few.
        is_news = glance.place.exists and not found.row.polled
        names_bot = (
            screening.names_bot(glance.said.text, self._gate.last_bot) if glance.said else is_news
        )
        is_next = found.lane not in self._lanes and len(self._lanes) < backlog.BATCH
        entry = _Entry(found.row.id, glance.place.repo_id, names_bot, found if is_next else None)
        if names_bot and early_stops.may_be_stop(glance):
            entry.hurry = self._start(self._hurry(entry, glance))
        if found.lane not in self._lanes:
            self._lanes[found.lane] = deque()
            self._start(self._work_off(found.lane))
        self._lanes[found.lane].append(entry)
        return entry

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled():
                self._failure = task.exception() or self._failure

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(ended)
        return task

    async def _hurry(self, entry: _Entry, glance: Glance) -> None:
        await asyncio.sleep(early_stops.PATIENCE_SECONDS)
        if await early_stops.obey(self._gateway, self._name, glance):
            entry.stop = glance

    async def _work_off(self, key: object) -> None:
        lane = self._lanes[key]
        while lane:
            entry = lane[0]
            while wait := await self._try(entry):  # noqa: ASYNC110 - a pause between tries
                await asyncio.sleep(wait)
            lane.popleft()
            if entry.hurry:
                entry.hurry.cancel()
            # A stop that has gone ahead also holds for what was written before it.
            if stop := next((each.stop for each in lane if each.stop), None):
                await early_stops.obey(self._gateway, self._name, stop)
        del self._lanes[key]

    async def _try(self, entry: _Entry) -> float | None:
        """Read an event in its turn. If its lane must wait for another try, return how long."""
        gateway = self._gateway
        async with (self._mentions if entry.names_bot else self._others).take(entry.repo_id):
            if not (entry.names_bot and entry.found):
                await gateway.recorder.give_way()
            load = partial(backlog.chosen, forge=self._forge, ids=[entry.id])
            found = entry.found or next(iter(await self._db.read(load)), None)
            entry.found, is_text_read = None, False
            if found is None:  # Another gateway has read it.
                self._known.discard(entry.id)
                return None
            try:
                with gateway.stalls.of(self._name, entry.repo_id):
                    hints = await _read(gateway, found)
                    is_text_read = True
                    await _follow(gateway, found, hints)
            except StoreUnavailable:
                raise
            except Exception as error:
                if due_at := await _postpone(gateway, found.row, error, is_text_read=is_text_read):
                    return max(due_at - time.time(), QUIET_SECONDS)
                self._known.discard(entry.id)
            else:
                self._done.append(entry.id)
        return None

    async def _forget(self) -> None:
        ids, self._done = self._done[:DELETED_AT_ONCE], self._done[DELETED_AT_ONCE:]
        at, self._delivered_at = self._delivered_at, 0
        await self._db.write(lambda tx: backlog.forget(tx, self._name, ids, at))
        self._known.difference_update(ids)


async def _read(gateway: Gateway, found: Found) -> list[PollHint]:
    """Admit the events in a stored row, and return its hints that there may be more."""
    row, said = found.row, found.glance.said
    webhook = Webhook(row.kind, row.payload)
    events: list[Event | PollHint] = []
    if row.polled:
        events = [backlog.decode_event(row.payload)]
    elif await screening.is_worth_reading(gateway, row.forge, found.glance):
        texts = await gateway.forges[row.forge].read(webhook)
        events = [*texts, *await repo_events.in_webhook(gateway, row.forge, webhook, texts)]
    elif said and said.rough_event:
        events = [said.rough_event]  # It starts nothing, but why not may have to be recorded.
    else:
        _pass_over(gateway, row.forge, found.glance)
        if not said:  # A rule may still want a label or a close.
            events = [*await repo_events.in_webhook(gateway, row.forge, webhook, [])]
    for event in events:
        if not isinstance(event, PollHint):
            await _admit(gateway, row, event)
    return [event for event in events if isinstance(event, PollHint)]


async def _follow(gateway: Gateway, found: Found, hints: list[PollHint]) -> None:
    row = found.row
    for hint in hints:
        if await repo_events.may_lead_somewhere(gateway, row.forge, hint, found.glance.repo):
            for event in await repo_events.follow(gateway, row.forge, hint):
                await _admit(gateway, row, event)


async def _admit(gateway: Gateway, row: Stored, event: Event) -> None:
    is_late = row.tries > 0 or time.time() - row.received_at > FRESH_SECONDS
    await admit(gateway, row.forge, event, polled=row.polled, is_late=is_late)


def _pass_over(gateway: Gateway, forge: str, glance: Glance) -> None:
    if not (glance.said and is_status(glance.said.text)):
        for plugin in gateway.plugins:
            plugin.passed_over(forge, glance.place)


async def _postpone(
    gateway: Gateway, row: Stored, error: Exception, *, is_text_read: bool = False
) -> float | None:
    """Plan another try at an event, and return its time if its lane is to wait for that.

    One that is given up keeps its payload and error.
    """
    now, tries, due_at = time.time(), row.tries + 1, None
    is_gone = isinstance(error, ForgeError) and error.status in GONE
    if isinstance(error, ForgeUnavailable):
        age = now - row.received_at
        due_at = OUTAGE_RETRIES.next_try(now, tries, age=age, retry_after=error.retry_after)
        tries = min(tries, OUTAGE_TRIES_COUNTED)
    elif not (is_gone or isinstance(error, MalformedWebhook)):
        due_at = OTHER_RETRIES.next_try(now, tries)
    reason = gateway.mask(str(error) or repr(error))
    log.warning(
        "webhook delayed" if due_at else "webhook given up",
        forge=row.forge,
        kind=row.kind,
        error=reason,
        exc_info=not isinstance(error, ForgebotError),
    )
    later = update(InboundEventRow).where(col(InboundEventRow.id) == row.id)
    is_soon = due_at is not None and due_at < row.received_at + ORDER_KEPT_SECONDS
    keeps_place = is_soon and isinstance(error, ForgeUnavailable) and not is_text_read
    # One that keeps its place stays due, so that it is still first after a restart.
    later = later.values(due_at=0 if keeps_place else due_at, tries=tries, error=reason)
    await gateway.db.write(lambda tx: tx.exec(later))
    return due_at if keeps_place else None
