"""Counts the requests that wait for a forge, by repository, to bound them and to find slow ones.

Work says which repository it is for with `Stalls.of`. The HTTP clients then count every request
that is made inside that block, so no adapter needs to know of this.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

REQUESTS_AT_ONCE = 24
SLOW_SECONDS = 10
REMEMBERED_SECONDS = 60
"""How long a request that was never answered counts, unless a repeat of it is answered."""


@dataclass(frozen=True, eq=False)
class Wait:
    """A request that has no answer yet. `since` is on the monotonic clock."""

    request: str
    since: float

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.since

    @property
    def is_fetch(self) -> bool:
        return self.request.endswith(("/info/refs", "/git-upload-pack"))


class RepoWaits:
    """The requests that wait for the forge on behalf of one repository."""

    def __init__(self) -> None:
        self.room = asyncio.Semaphore(REQUESTS_AT_ONCE)
        self.open: list[Wait] = []
        self._unanswered: dict[str, tuple[Wait, float]] = {}

    def longest(self) -> Wait | None:
        """Return the oldest request that makes the repository count as slow, if any does."""
        slow = [wait for wait in self.open[:1] if wait.seconds >= SLOW_SECONDS]
        slow += [wait for wait, _ in self._remembered().values()]
        return min(slow, key=lambda wait: wait.since, default=None)

    def give_up(self, wait: Wait) -> None:
        remembered = self._remembered()
        first, _ = remembered.get(wait.request, (wait, 0))
        until = time.monotonic() + REMEMBERED_SECONDS
        self._unanswered = remembered | {wait.request: (first, until)}

    def answered(self, wait: Wait) -> None:
        self._unanswered.pop(wait.request, None)

    def _remembered(self) -> dict[str, tuple[Wait, float]]:
        now = time.monotonic()
        return {name: each for name, each in self._unanswered.items() if now < each[1]}


class Errand:
    """One piece of work for a repository, with those of its requests that have no answer yet."""

    def __init__(self, repo: RepoWaits) -> None:
        self.repo = repo
        self.waits: list[Wait] = []


_errand: ContextVar[Errand | None] = ContextVar("errand", default=None)


class Stalls:
    """The waiting requests of every repository, as this gateway sees them."""

    def __init__(self) -> None:
        self.repos: dict[tuple[str, str], RepoWaits] = defaultdict(RepoWaits)

    @contextmanager
    def of(self, forge: str, repo_id: str) -> Iterator[Errand]:
        """Count the requests of this block, and of the tasks that it starts, for a repository."""
        token = _errand.set(errand := Errand(self.repos[forge, repo_id]))
        try:
            yield errand
        finally:
            _errand.reset(token)

    def from_now_on(self, forge: str, repo_id: str) -> None:
        """Do as `of` does, for the rest of the current task."""
        _errand.set(Errand(self.repos[forge, repo_id]))

    def silent_fetches(self, seconds: float) -> list[tuple[str, str]]:
        """List the repositories, by forge and id, in which git has waited this long for a byte."""
        return [
            key
            for key, repo in self.repos.items()
            if any(wait.is_fetch and wait.seconds > seconds for wait in repo.open)
        ]

    def slow(self) -> dict[tuple[str, str], Wait]:
        """List the slow repositories by forge and id, each with its oldest request."""
        return {key: wait for key, repo in self.repos.items() if (wait := repo.longest())}


@asynccontextmanager
async def waiting_for(request: str) -> AsyncIterator[None]:
    """Count the block as one request, which first waits if its repository has too many."""
    if (errand := _errand.get()) is None:
        yield
        return
    repo, wait = errand.repo, Wait(request, time.monotonic())
    errand.waits.append(wait)
    repo.open.append(wait)
    try:
        async with repo.room:
            yield
        repo.answered(wait)
    except BaseException:
        if wait.seconds >= SLOW_SECONDS:
            repo.give_up(wait)
        raise
    finally:
        errand.waits.remove(wait)
        repo.open.remove(wait)
