"""A thread's checkout, kept between runs.

Agents can write its `.git`, hooks and filters included, so every command here runs in the sandbox.
"""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable

from forgebot_agents import storage
from forgebot_agents.errors import CheckoutError, MissingBase
from forgebot_agents.processes import in_thread
from forgebot_agents.wire import Changed, Checkout
from forgebot_agents.workspace import changes, contents, plan, record, status, trusted
from forgebot_agents.workspace.branches import Branches
from forgebot_agents.workspace.git import Git
from forgebot_agents.workspace.record import Record
from forgebot_agents.workspace.restart import Restarter
from forgebot_agents.workspace.start import Start
from forgebot_agents.workspace.status import Status
from forgebot_agents.workspace.survey import Surveyor
from forgebot_agents.workspace.unseen import unseen_commits

RECENT_COMMITS = 10

Fetching = asyncio.Future[str | None]
"""The cache's update. It gives the commit to follow, where the checkout has a `source_ref`."""
Mend = Callable[[], Awaitable[None]]
"""Rebuilds the cache if it is damaged."""


class Workspace:
    """Creates or updates a thread's checkout, and collects `remarks` on it for the agent."""

    def __init__(self, checkout: Checkout, paths: storage.WorkspacePaths) -> None:
        self._checkout, self._paths = checkout, paths
        self._folder = paths.workspace
        self._record = Record(generation=checkout.generation, cache=checkout.cache)
        self.remarks: list[str] = []
        self.head: str | None = None
        self.unseen: tuple[str, ...] = ()

    @property
    def branch(self) -> str:
        """The thread's branch. `update` may choose another than the gateway named."""
        return self._checkout.branch

    @property
    def record(self) -> Record:
        """What is remembered of the workspace between runs. `save` stores it."""
        return self._record

    def take_notice(self) -> str:
        """Return what the thread is to be told. A run that fails sooner leaves it for the next."""
        notices, self._record.notices = self._record.notices, []
        if notices:
            self.save()
        return "\n".join(dict.fromkeys(notices))

    async def claim(self) -> None:
        """Make sure that the folder is either empty or a complete checkout of this generation."""
        generation = self._checkout.generation
        # A folder that we know nothing of may hold work.
        found = record.load(self._paths.record) or Record(generation=generation, complete=True)
        is_current = found.generation >= generation and not self._checkout.disposable
        if found.complete and is_current and self._folder.exists():
            if self._has(".git") or not self._checkout.has_repository:
                self._record, found.cache = found, self._checkout.cache
                return
            if any(self._folder.iterdir()):
                aside = self._folder.with_name(f"{self._folder.name}.broken-{time.time_ns()}")
                self._folder.rename(aside)
                self.remarks.append(
                    f"The workspace had lost its `.git` and was made afresh. The operator can find "
                    f"the old files in {aside}."
                )
        self.save()
        if self._folder.exists():
            await in_thread(lambda: storage.remove(self._folder))
        self._folder.mkdir(parents=True)

    def keep_as_it_is(self) -> None:
        """Mark a plain folder as ready, so that the next run finds its files."""
        self._record.complete = True
        self.save()

    async def check_names(self, git: Git) -> None:
        """Raise CheckoutError if git would not accept the branch names."""
        checkout = self._checkout
        for name in (checkout.branch, checkout.default_branch):
            if not (await git.try_run("check-ref-format", f"refs/heads/{name}")).ok:
                raise CheckoutError(f"Git does not accept {name!r} as the name of a branch.")

    @property
    def surveyor(self) -> Surveyor:
        return Surveyor(self._folder, self._record)

    def looks_locked(self) -> bool:
        """Tell whether one of git's usual lock files exists."""
        return self._has(".git/index.lock") or self._has(".git/HEAD.lock")

    async def clear_locks(self, git: Git) -> None:
        """Delete the lock files that a killed git left. Call it only while no agent runs."""
        if self._record.complete:
            await git.run_program("find", ".git", "-type", "f", "-name", "*.lock", "-delete")

    async def update(self, git: Git, fetching: Fetching, mend: Mend, has_lfs: bool) -> None:
        """Clone from the cache, or follow origin as far as is safe.

        An existing workspace is read while the cache is still `fetching`.
        """
        try:
            await self._update(git, fetching, mend, has_lfs)
        finally:
            self.remarks[:0] = dict.fromkeys(self._record.notices)

    async def _update(self, git: Git, fetching: Fetching, mend: Mend, has_lfs: bool) -> None:
        checkout = self._checkout
        if not (now := await self._reach_origin(git, fetching, mend)):
            return
        self.head = now.head
        if checkout.merge_with and not (await git.try_run("merge", checkout.merge_with)).ok:
            await git.try_run("merge", "--abort")
        self._record.complete = True
        if now.branch == self.branch:
            self._record.branch = self.branch
        if now.head and not now.operation:
            await self._fetch_submodules_and_lfs(git, now, has_lfs)
        if checkout.trusted_branch is not None:
            self._record.swap = swap = await trusted.plan(git, checkout.trusted_branch)
            self.save()
            touched = (*now.changed, *now.untracked)
            self.remarks += await trusted.apply(git, swap, checkout.trusted_branch, touched)
        self.save()

    async def changes(self, git: Git, clean: Callable[[str], str]) -> Changed:
        """Report how the workspace differs from its base. `clean` masks a text."""
        return await changes.read(
            git, self._folder, self._checkout, self.head, self.surveyor, clean
        )

    async def describe(self, git: Git) -> str:
        """Describe the state of the work, for the agent that takes it over."""
        if not self._checkout.has_repository:
            return "The folder has no repository."
        now = await status.read(git, self._folder)
        lines = [f"On branch `{now.branch}`." if now.branch else "HEAD is detached."]
        if now.operation:
            lines.append(f"A {now.operation} is in progress.")
        if now.head and now.head != self.head:
            since = [f"^{self.head}"] if self.head else []
            log = await git("log", f"-{RECENT_COMMITS}", "--format=  %h %s", now.head, *since, "--")
            lines += ["Commits since this run began:", log.rstrip()] if log else []
        if now.head:
            unpushed = int(await git("rev-list", "--count", now.head, "--not", "--remotes", "--"))
            lines += [f"Not pushed: {plan.commits(unpushed)}."] if unpushed else []
        if now.changed:
            lines.append(f"Uncommitted changes: {status.listed(now.changed)}.")
        if now.untracked:
            lines.append(f"Untracked: {status.listed(now.untracked)}.")
        return "\n".join(lines)

    async def _reach_origin(self, git: Git, fetching: Fetching, mend: Mend | None) -> Status | None:
        """Clone or follow origin, and return the status, or None if the agent must repair it first.

        A failure may come from a damaged cache, so it is tried once more after `mend`.
        """
        checkout, is_new = self._checkout, not self._record.complete
        try:
            return await (self._create if is_new else self._follow)(git, fetching)
        except MissingBase:
            raise
        except CheckoutError as error:
            await fetching  # Raises if the fault is the cache's, which no agent can mend.
            if mend:
                await mend()
                self._checkout = checkout
                if is_new:
                    await git.run_program("find", ".", "-mindepth", "1", "-delete")
                return await self._reach_origin(git, fetching, None)
            if is_new:
                raise
            if checkout.trusted_branch is not None:
                raise CheckoutError(f"{error}\n`/reset` makes the workspace afresh.") from None
            # The agent may be able to mend it, and starting afresh would lose its work.
            self.remarks.append(f"The workspace could not be updated. Repair it first: {error}")
            return None

    async def _create(self, git: Git, fetching: Fetching) -> Status:
        tips = await self._fetch(git, await fetching)
        await self._settle(git, tips)
        now, remarks = await self._branches(git).check_out(tips)
        self.remarks += remarks
        return now

    def _branches(self, git: Git) -> Branches:
        return Branches(git, self._checkout, self._folder, self._record)

    async def _fetch(self, git: Git, source: str | None) -> dict[str, str]:
        """Fetch from the cache, and return the refs' tips."""
        await self._branches(git).fetch(self._paths.cache, source)
        return await self._branches(git).tips()

    async def _settle(self, git: Git, tips: dict[str, str]) -> Start:
        """Settle the base and the branch."""
        start = Start(git, self._checkout, tips, self._record.notices)
        self._checkout = await start.settle()
        return start

    async def _follow(self, git: Git, fetching: Fetching) -> Status:
        """Update an existing checkout, and return its new status."""
        if self._record.swap:
            self.remarks += await trusted.undo(git, self._record.swap)
            self._record.swap = None
            self.save()
        restarter = Restarter(git, self._folder, self._record, self.save)
        await restarter.finish()
        now = await status.read(git, self._folder)
        asked, branches = self.branch, self._branches(git)
        earlier = await branches.tips()
        await branches.name_origin()
        source = await fetching
        is_current = await branches.is_current(self._paths.cache, earlier)
        tips = dict(earlier) if is_current else await self._fetch(git, source)
        start = await self._settle(git, tips)
        if await start.leave_ended(restarter, asked, earlier, now):
            now, tips = await status.read(git, self._folder), await self._branches(git).tips()
        now, remarks = await self._branches(git).update(tips, earlier, now)
        self.remarks += [*remarks, *plan.remarks(now, self._checkout.branch)]
        self.unseen = await unseen_commits(git, self._checkout, tips)
        return now

    async def _fetch_submodules_and_lfs(self, git: Git, now: Status, has_lfs: bool) -> None:
        wanted = f"{now.head} {self._checkout.remote}"
        if self._record.filled == wanted:
            return
        untrusted = self._checkout.trusted_branch is not None

        def leave(path: str) -> bool:
            return path in now.edited or (untrusted and trusted.instructs_agents(path))

        deleted = [path for path in now.changed if not self._has(path)]
        missing = await contents.large_files(git, deleted, has_lfs)
        if self._has(".gitmodules"):
            missing += await contents.submodules(git, leave, has_lfs)
        self._record.filled = None if missing else wanted
        self.remarks += missing

    def _has(self, name: str) -> bool:
        return os.path.lexists(self._folder / name)

    def save(self) -> None:
        """Store the workspace's record."""
        self._record.save(self._paths.record)
