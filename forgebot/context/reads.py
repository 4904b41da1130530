"""Keeps one session's reads of the forge, so that they overlap its start and are not repeated."""

import asyncio
import time
from collections.abc import Collection, Coroutine, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from forgebot.access.gate import Gate
from forgebot.context import gather
from forgebot.context.snapshot import Snapshot
from forgebot.forges.base import Forge
from forgebot.forges.model import Event, Place, Repo, Topic, Written
from forgebot.store.tables import MessageRow

T = TypeVar("T")
FRESH_SECONDS = 60
"""A snapshot older than this is read again, as after a long checkout or for a later message."""

KnownInstructions = dict[tuple[str, str], tuple[str, asyncio.Future[gather.Instructions]]]
"""The last read of each repository's instructions, with the commit at which it was made."""


def with_event(snapshot: Snapshot, event: Event) -> Snapshot | None:
    """Add a new comment to a snapshot. Any other event makes it out of date, and gives None."""
    if not isinstance(event, Written) or event.edit or snapshot.comments is None:
        return None
    if any(each.url == event.remark.url for each in snapshot.remarks):
        return snapshot
    if event.remark.kind != "comment":
        return None
    if snapshot.topic and event.subject.head not in (None, snapshot.topic.subject.head):
        return None
    return replace(snapshot, comments=[*snapshot.comments, event.remark])


class Reads:
    """The snapshots and instructions of one session, each read by a task of its own."""

    def __init__(self, forge: Forge, gate: Gate, repo_id: str) -> None:
        self.forge, self._gate, self._repo_id = forge, gate, repo_id
        self._snapshots: dict[Place, asyncio.Future[Snapshot]] = {}
        self._events: dict[Place, list[Event]] = {}
        """What has happened at each place since its read began."""
        self._instructions: asyncio.Future[gather.Instructions] | None = None

    def begin(
        self, repo: Repo, places: Sequence[Place], topics: Sequence[Topic], urls: Collection[str]
    ) -> None:
        """Start reading. `repo` and `topics` were fetched a moment ago, and are reused."""
        forge, until = self.forge.for_a_moment(repo), gather.deadline()
        known = {topic.subject.place: topic for topic in topics}
        for place in places:
            self._read(forge, place, known.get(place), urls, until)

    def begin_instructions(self, repo: Repo, commit: str, known: KnownInstructions) -> None:
        """Start reading the instructions at the default branch's tip, unless `known` has them."""
        if self._instructions or repo.id != self._repo_id:
            return
        key = self.forge.name, repo.id
        read_at, read = known.get(key, ("", None))
        if read_at != commit or not (read and _is_complete(read)):
            forge = self.forge.for_a_moment(repo)
            read = _start(gather.instructions(forge, repo.id, gather.deadline(), commit))
            known[key] = commit, read
        self._instructions = read

    def hear(self, event: Event) -> None:
        """Note an event, with which a snapshot is brought up to date or found to be stale."""
        if (events := self._events.get(event.subject.place)) is not None:
            events.append(event)
            if len(events) > 100:
                del self._events[event.subject.place]

    def outdate(self, place: Place) -> None:
        """Have a place read afresh when it is next needed."""
        self._events.pop(place, None)

    async def instructions(self, until: float) -> gather.Instructions:
        """Return the repository's instructions, which are read once unless that fails."""
        earlier = self._instructions
        if earlier is None or (earlier.done() and earlier.result().unread):
            earlier = self._instructions = _start(
                gather.instructions(self.forge.for_a_moment(), self._repo_id, until)
            )
        return await asyncio.shield(earlier)

    async def snapshot(
        self, place: Place, requests: Sequence[MessageRow], until: float
    ) -> Snapshot:
        """Return a snapshot that is no older than these requests, reading the forge if need be."""
        if earlier := self._snapshots.get(place):
            was_done, found = earlier.done(), await asyncio.shield(earlier)
            if found.unread and not was_done:
                return found
            if current := self._brought_up_to_date(found, requests):
                await gather.check_authors(current, self._gate, until)
                return current
        urls = {row.url for row in requests}
        return await asyncio.shield(self._read(self.forge.for_a_moment(), place, None, urls, until))

    def _brought_up_to_date(
        self, found: Snapshot, requests: Sequence[MessageRow]
    ) -> Snapshot | None:
        events = self._events.get(found.place)
        if events is None or found.unread or not 0 <= time.time() - found.read_at < FRESH_SECONDS:
            return None
        for event in events:
            if (newer := with_event(found, event)) is None:
                return None
            found = newer
        held = {remark.url for remark in found.remarks}
        return found if all(r.at <= found.read_at or r.url in held for r in requests) else None

    def _read(
        self, forge: Forge, place: Place, topic: Topic | None, urls: Collection[str], until: float
    ) -> asyncio.Future[Snapshot]:
        self._events[place] = []
        self._snapshots[place] = _start(
            gather.snapshot(forge, self._gate, place, topic, urls, until)
        )
        return self._snapshots[place]


def _is_complete(read: asyncio.Future[gather.Instructions]) -> bool:
    return read.done() and not (read.cancelled() or read.exception() or read.result().unread)


def _start(work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
    task = asyncio.create_task(work)
    # Whoever awaits it gets its error. Nobody does if the run ends, or the gateway stops, first.
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task
