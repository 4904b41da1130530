"""Asks the forge what has become of a thread's pull requests, and so where its work belongs.

The forge is asked each time, since a webhook may be late or lost.
"""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from sqlmodel import Session, select

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.model import Place, Repo, Subject, Topic
from forgebot.gateway import Gateway
from forgebot.model import branching
from forgebot.model.branching import Base, Position, Pull
from forgebot.model.grant import first_branch
from forgebot.model.state import Run, ThreadState
from forgebot.runs import inbox
from forgebot.store.tables import MessageRow, ThreadRow

PULLS_READ = 5
NAMES_TRIED = 20


class ThreadBranches:
    """One look at a thread's pull requests. Each is read at most once, and kept in `pulls`."""

    def __init__(self, gateway: Gateway, thread: ThreadRow, repo: Repo) -> None:
        self._gateway, self._thread, self._repo = gateway, thread, repo
        self._forge = gateway.forges[thread.forge].for_a_moment(repo)
        self._own = first_branch(thread.id, thread.number)
        self._home = inbox.place_of(thread)
        self._searched: set[str] = set()
        self._read: dict[int, Pull] = {}
        self.issue: Topic | None = None
        """The thread's issue, if it had to be read."""

    @property
    def pulls(self) -> list[Pull]:
        return list(self._read.values())

    async def for_run(self, state: ThreadState, run: Run, pull: Subject | None) -> Position:
        """Find where a run starts. `pull` is the pull request on which it was asked for.

        A thread's first run asks the forge nothing, unless that pull request is closed. Nor is
        an issue read whose branch field has just come with the request.
        """
        head = pull.head if pull else None
        is_first = state.runs <= 1 and run.sessions <= 1
        is_first = is_first and await self._gateway.db.read(self._has_one_message)
        if pull and head and (pull.is_open or run.options.isolated):
            base = Base(head.base_branch)
            is_pushable = head.branch not in (None, self._repo.default_branch)
            if is_first or run.options.isolated or (is_pushable and head.repo_id == self._repo.id):
                return Position(base=base, branch=self._own)
            return replace(await self.position(state, base=base), base=base)  # For a companion.
        if is_first and not pull:
            base = await self._configured_base(state.issue_branch)
            return branching.choose(self._own, None, base, [])
        latest = state.joined[-1] if state.joined and not pull else None
        if latest and latest.issue_branch is not None and latest.place == self._home:
            base = await self._configured_base(latest.issue_branch)
            if state.has_only_talked:
                # Nothing was pushed, so a pull request from the thread's branch is not its work.
                await self.read_latest(None)
                if not self.pulls:
                    return branching.choose(self._own, state.branch, base, [])
            return await self.position(state, base=base)
        return await self.position(state, pull.place if pull else None)

    async def position(
        self, state: ThreadState, place: Place | None = None, base: Base | None = None
    ) -> Position:
        """Find where new work belongs. After the pull request at `place`, its base still holds."""
        await self.read_latest(place)
        if not base and place and place.kind == "pull" and (pull := self._read.get(place.number)):
            name = pull.head.base_branch
            if name == self._repo.default_branch or await self.tip(name):
                base = Base(name)
        base = base or await self._configured_base(await self._issue_branch(state))
        for _ in range(NAMES_TRIED):
            found = branching.choose(self._own, state.branch, base, self.pulls)
            if not found.spare_branches or found.branch in self._searched:
                break
            # The branch that is being left may have a person's pull request open.
            await self.search(state.branch or self._own, base.branch)
            await self.search(found.branch, base.branch)
        return found

    async def read_latest(self, place: Place | None) -> None:
        """Read the thread's newest pull requests, and the one at `place`."""
        places = await self._gateway.db.read(
            lambda db: inbox.newest_pulls(db, self._thread.id, PULLS_READ)
        )
        await self._read_all([*places, *([place] if place and place.kind == "pull" else [])])

    async def search(self, branch: str, base: str) -> None:
        """Read the pull requests from a branch. One that a person opened is not the thread's."""
        is_open = any(p.is_open and p.branch == branch and not p.is_from_fork for p in self.pulls)
        if branch not in self._searched and not is_open:
            with _unless_hidden():
                await self._read_all(await self._forge.code.pulls_from(self._repo, branch, base))
        self._searched.add(branch)

    async def tip(self, branch: str) -> str | None:
        return await self._forge.code.tip(self._repo.id, branch)

    async def contains(self, commit: str, ancestor: str) -> bool:
        return await self._forge.code.contains(self._repo.id, commit, ancestor)

    async def _read_all(self, places: Iterable[Place]) -> None:
        async def read(place: Place) -> None:
            with _unless_hidden():
                self._read[place.number] = Pull.of(await self._forge.code.pull(place), self._own)

        unread = {place.conversation for place in places if place.number not in self._read}
        await asyncio.gather(*map(read, unread))

    def _has_one_message(self, db: Session) -> bool:
        messages = select(MessageRow.id).where(MessageRow.thread_id == self._thread.id)
        return len(db.exec(messages.limit(2)).all()) < 2

    async def _issue_branch(self, state: ThreadState) -> str:
        """Read the issue's branch field. If that fails, it counts as it was at first."""
        home = self._home
        if home.exists and home.kind == "issue" and self._forge.issues_name_a_branch:
            with suppress(ForgeError):
                self.issue = await self._forge.topic(home)
                return self.issue.subject.issue_branch
        return state.issue_branch

    async def _configured_base(self, issue_branch: str) -> Base:
        gateway, thread = self._gateway, self._thread
        policy = await gateway.db.read(lambda db: gateway.policy(db, thread.forge, thread.repo_id))
        default = self._repo.default_branch
        return branching.configured_base(issue_branch, policy.base_branch, default)


@contextmanager
def _unless_hidden() -> Iterator[None]:
    """Skip the rest of the block if the thing was deleted, or pull requests are turned off."""
    try:
        yield
    except ForgeError as error:
        if isinstance(error, ForgeUnavailable) or error.status not in (403, 404, 410):
            raise
