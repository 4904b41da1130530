"""The job that looks at a repository's watched pull requests.

No webhook is relied on, since a push to a base sends none that the gateway subscribes to. Nor is
the forge's own `mergeable`, which lags, and which Gitea also turns off for a draft.
"""

import asyncio
import copy
import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog
from sqlmodel import Session, col, update
from starlette.concurrency import run_in_threadpool

from forgebot.errors import GONE, ForgebotError, ForgeError, ForgeUnavailable, StoreUnavailable
from forgebot.features.conflicts import decide, records, trial, wording
from forgebot.features.conflicts.state import Finding, Watch
from forgebot.features.conflicts.tables import WatchRow
from forgebot.forges.base import Forge, GitAccess
from forgebot.forges.model import Head, Repo
from forgebot.gateway import Gateway
from forgebot.mirrors import folders
from forgebot.mirrors.git import GitFailed
from forgebot.mirrors.mirror import ORIGIN, Mirror
from forgebot.retry import backoff
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.store.lookups import rows_with
from forgebot.store.tables import ThreadRow

log = structlog.get_logger()

AT_ONCE = 4
IDLE_SECONDS = 600
"""The pause while nothing can be looked at. The end of a run cuts it short."""


@dataclass
class Pull:
    """A watched pull request during one look."""

    row: WatchRow
    watch: Watch
    last_run_at: float
    head: Head | None = None
    """Set once the forge has said, during this look, that it is open."""
    is_dropped: bool = False


class Looker:
    """Compares the bot's pull requests with their bases, one repository in each call."""

    def __init__(self, gateway: Gateway, clock: Callable[[], float] = time.time) -> None:
        self._gateway, self._clock = gateway, clock
        self._folder = gateway.settings.server.data_dir
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._sign_ins: dict[str, tuple[Repo, GitAccess]] = {}
        """Kept until git fails with one, so that a look at a quiet repository calls no API."""
        self._failures: dict[str, int] = {}
        self._has_git = False
        self.git_too_old_since: float | None = None

    async def look(self, name: str) -> float | None:
        """Look at the repository `FORGE/REPO_ID`, and return when to do so again."""
        db = self._gateway.db
        pulls = await db.read(lambda db: self._at_rest(db, name))
        if pulls is None:
            self._sign_ins.pop(name, None)
            return None
        forge, pause = self._gateway.forges.get(name.partition("/")[0]), float(IDLE_SECONDS)
        try:
            if forge and pulls and await self._can_merge():
                async with self._turns:
                    await self._compare(forge, name, pulls)
                now, seconds = self._clock(), forge.settings.poll_seconds
                pause = min(decide.pause(p.watch, p.last_run_at, now, seconds) for p in pulls)
            elif forge:
                pause = decide.UNPOLLED_SECONDS
            self._failures.pop(name, None)
        except StoreUnavailable:
            raise
        except ForgebotError as error:
            log.warning("conflicts unchecked", repo=name, error=self._gateway.mask(str(error)))
            self._sign_ins.pop(name, None)
            self._failures[name] = self._failures.get(name, 0) + 1
            asked = error.retry_after if isinstance(error, ForgeUnavailable) else 0
            pause = max(asked, backoff(self._failures[name], decide.SETTLE_SECONDS, IDLE_SECONDS))
        due_at = self._clock() + pause

        def finish(tx: Transaction) -> None:
            for pull in pulls:
                if row := tx.get(WatchRow, (name, pull.row.number)):
                    row.keep(pull.watch)
            records.forget_closed(tx, name, spared={pull.row.number for pull in pulls})
            tx.exec(update(WatchRow).where(col(WatchRow.repo) == name).values(due_at=due_at))

        await db.write(finish)
        return due_at

    def _at_rest(self, db: Session, name: str) -> list[Pull] | None:
        """List the pull requests whose threads are at rest, or return None if none is watched."""
        rows, pulls = rows_with(db, WatchRow, repo=name), []
        for row in rows:
            thread = db.get_one(ThreadRow, row.thread_id)
            if records.is_at_rest(self._gateway, db, thread):
                pulls.append(Pull(row, row.watch(), inbox.state_of(thread).ended_at or 0))
        return pulls if rows else None

    async def _can_merge(self) -> bool:
        self._has_git = self._has_git or await run_in_threadpool(
            trial.is_git_new_enough, self._folder
        )
        if not (self._has_git or self.git_too_old_since):
            log.warning("conflicts are not watched, since git is older than 2.38")
        self.git_too_old_since = None if self._has_git else self.git_too_old_since or time.time()
        return self._has_git

    async def _compare(self, forge: Forge, name: str, pulls: list[Pull]) -> None:
        if name in self._sign_ins:
            await self._require_allowed(forge, self._sign_ins[name][0])
        for pull in pulls:
            if pull.watch.events_read != pull.row.events:
                await self._read(forge, pull)
        if not (pulls := [pull for pull in pulls if not pull.is_dropped]):
            return
        tips, now = await self._tips(forge, name), self._clock()
        if moved := [pull for pull in pulls if decide.observe(pull.watch, tips, now)]:
            findings = await self._try_merges(forge, name, moved, tips)
            for pull, finding in zip(moved, findings, strict=True):
                decide.record(pull.watch, finding)
                if finding.verdict == "no_branch":
                    await self._read(forge, pull)  # It may have been closed unheard.
        for pull in pulls:
            if not pull.is_dropped and (pull in moved or decide.is_current(pull.watch, tips)):
                await self._act(forge, pull)

    async def _read(self, forge: Forge, pull: Pull) -> None:
        """Ask the forge about a pull request, and stop watching one that is over or a fork's."""
        place, watch, farewell = pull.row.place, pull.watch, ""
        try:
            found = await forge.code.pull(place)
        except ForgeError as error:
            if error.status not in GONE:
                raise
            await forge.repo(place.repo_id, fresh=True)  # A hidden one gives the same answer.
        else:
            subject, head = found.subject, found.subject.head
            if subject.is_open and head and head.repo_id == place.repo_id:
                decide.retarget(watch, head.base_branch, head.branch or "")
                pull.head, watch.url, watch.events_read = head, subject.url, pull.row.events
                return
            # A forge may close a pull request whose base is deleted.
            is_told = watch.notice and watch.notice.finding.verdict == "no_base"
            is_unmerged = watch.base and not (subject.is_open or found.merged_as or is_told)
            if is_unmerged and head and not await forge.code.tip(place.repo_id, head.base_branch):
                farewell = wording.closed_with_base(head.base_branch)

        def drop(tx: Transaction) -> None:
            row = tx.get(WatchRow, (pull.row.repo, place.number))
            if row and row.events == pull.row.events:  # Otherwise it may have been reopened.
                if farewell:
                    post = decide.Post(f"conflict:{inbox.new_id()}", farewell)
                    records.carry_out(tx, row, watch, post)
                tx.delete(row)

        pull.is_dropped = True
        await self._gateway.db.write(drop)

    async def _sign_in(self, forge: Forge, name: str) -> tuple[Repo, GitAccess]:
        repo = await forge.repo(name.partition("/")[2], fresh=True)
        await self._require_allowed(forge, repo)
        self._sign_ins[name] = repo, await forge.git_access(repo)
        return self._sign_ins[name]

    async def _require_allowed(self, forge: Forge, repo: Repo) -> None:
        if refusal := await self._gateway.gates[forge.name].repo_refusal(repo):
            raise ForgebotError(refusal)

    async def _tips(self, forge: Forge, name: str) -> dict[str, str]:
        if known := self._sign_ins.get(name):
            try:
                return await run_in_threadpool(trial.branch_tips, self._folder, known[1])
            except GitFailed:
                pass  # The token may have expired, or the repository has another name.
        _, access = await self._sign_in(forge, name)
        return await run_in_threadpool(trial.branch_tips, self._folder, access)

    async def _try_merges(
        self, forge: Forge, name: str, pulls: list[Pull], tips: dict[str, str]
    ) -> list[Finding]:
        # Afresh, since the name under which the branches were listed may have passed to another.
        repo, access = await self._sign_in(forge, name)
        mirror = Mirror(
            folders.folder_of(self._folder, forge.name, repo.id),
            f"{forge.name}:{repo.name}",
            lambda: {ORIGIN: access},
            None,
            id_length=max(map(len, tips.values()), default=40),
        )

        def check(mirror: Mirror) -> list[Finding]:
            watches = [pull.watch for pull in pulls]
            return [
                trial.try_merge(mirror.git, watch, mirror.tip(watch.base), mirror.tip(watch.branch))
                for watch in watches
            ]

        try:
            return await run_in_threadpool(mirror.inspect, check)
        finally:
            await run_in_threadpool(mirror.close)

    async def _act(self, forge: Forge, pull: Pull) -> None:
        """Tell the thread or start a round if that is due, once the forge agrees on the facts."""
        gateway, watch, finding = self._gateway, pull.watch, pull.watch.finding
        if finding is None or (finding.verdict == "clean" and not (watch.notice or watch.round)):
            return
        situation = await gateway.db.read(lambda db: records.situation(gateway, db, pull.row))
        rehearsed = copy.copy(watch)
        if not situation or not (decide.act(rehearsed, situation) or rehearsed != watch):
            return
        if pull.head is None:
            await self._read(forge, pull)
        # A forge shows a push on its pull request only after a while.
        if pull.head is None or pull.head.commit != finding.head_tip:
            return

        def commit(tx: Transaction) -> Watch:
            row, changed = tx.get_one(WatchRow, (pull.row.repo, pull.row.number)), copy.copy(watch)
            if row.events == watch.events_read and (now := records.situation(gateway, tx, row)):
                for action in decide.act(changed, now):
                    records.carry_out(tx, row, changed, action)
                row.keep(changed)
            return changed

        pull.watch = await gateway.db.write(commit)
