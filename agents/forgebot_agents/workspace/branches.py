"""Moves a workspace's branches. Only full ref names reach git, so that any branch name works."""

import re
from pathlib import Path

from forgebot_agents.errors import CheckoutError
from forgebot_agents.wire import Checkout
from forgebot_agents.workspace import plan
from forgebot_agents.workspace.git import LOCAL, ORIGIN, SOURCE, TAGS, Git
from forgebot_agents.workspace.record import Record
from forgebot_agents.workspace.restart import REPLACED, local_ref
from forgebot_agents.workspace.status import Status

_FETCH = ("fetch", "--quiet", "--prune", "--force", "--no-auto-gc", "--no-write-fetch-head")
_UNREADABLE = re.compile(r"unable to read sha1 file|failed to unpack tree|\) is corrupt")


class Branches:
    """Keeps the thread's branch, and the local default branch, in step with origin.

    The record gets the base's commit, and the notices for the thread.
    """

    def __init__(self, git: Git, checkout: Checkout, folder: Path, record: Record) -> None:
        self._git, self._checkout, self._folder, self._record = git, checkout, folder, record
        self._local, self._pushed = LOCAL + checkout.branch, ORIGIN + checkout.branch
        self._followed = SOURCE if checkout.source_ref else self._pushed
        self._base = ORIGIN + checkout.base
        self._default = ORIGIN + checkout.default_branch
        self._local_default = LOCAL + checkout.default_branch

    async def fetch(self, cache: Path, source: str | None) -> None:
        """Fetch from the cache, or clone it if the workspace is new. No file is checked out."""
        git = self._git
        ended = [f"{pull.ref}*:{local_ref(pull)}*" for pull in self._checkout.ended]
        if not self._record.complete:
            await git("clone", "--quiet", "--shared", "--no-checkout", "--", str(cache), ".")
        if self._record.complete or ended:
            await git(*_FETCH, "--tags", "--", str(cache), f"{LOCAL}*:{ORIGIN}*", *ended)
        if not self._record.complete:
            await self.name_origin()
        if source:
            await git("update-ref", SOURCE, source)

    async def name_origin(self) -> None:
        """Point `origin` at the gateway, whose address may have changed."""
        await self._git("config", "--replace-all", "remote.origin.url", self._checkout.remote)

    async def is_current(self, cache: Path, tips: dict[str, str]) -> bool:
        """Tell whether a fetch would change nothing. Asking costs a fifth of fetching."""
        if self._checkout.ended or self._checkout.source_ref:
            return False
        copied = {
            ref.replace(ORIGIN, LOCAL, 1): tip
            for ref, tip in tips.items()
            if ref.startswith((ORIGIN, TAGS)) and ref != f"{ORIGIN}HEAD"
        }
        return copied == await self._git.with_variables(GIT_DIR=str(cache)).tips(LOCAL, TAGS)

    async def tips(self) -> dict[str, str]:
        """Return the commit of each branch and tag, and of the run's pull requests."""
        ended = map(local_ref, self._checkout.ended)
        return await self._git.tips(LOCAL, ORIGIN, TAGS, SOURCE, *ended)

    async def check_out(self, tips: dict[str, str]) -> tuple[Status, list[str]]:
        """Fill a new workspace, and return its status with remarks for the agent."""
        git, commit = self._git, tips.get(self._followed) or tips.get(self._base)
        await git("symbolic-ref", "HEAD", self._local)
        if commit:
            await git("update-ref", self._local, commit)
            await git("-c", "checkout.workers=0", "read-tree", "--reset", "-u", commit)
        self._record.base = tips.get(self._base)
        return Status(commit, self._checkout.branch), await self._track(tips)

    async def update(
        self, tips: dict[str, str], earlier: dict[str, str], status: Status
    ) -> tuple[Status, list[str]]:
        """Follow origin as far as is safe, and return the new status with remarks for the agent.

        `earlier` has the tips as they were before the fetch. `tips` follows the thread's branch.
        """
        git, branch = self._git, self._checkout.branch
        branch_is_new = self._record.branch != branch
        comparison = await self._compare(tips, earlier)
        if lost := await self._lost_base(tips, earlier):
            comparison = comparison._replace(is_only_old_base=lost == comparison.tip)
        move, tip = plan.move(comparison, status), comparison.tip
        remark = move.remark
        if move.to:
            if refusal := await self._move(move, move.to, tip, status):
                remark = f"`{branch}` could not be moved to {comparison.base_name}: {refusal}"
            else:
                tip = tips[self._local] = move.to
                if status.branch == branch:
                    status = status._replace(head=tip)
        remarks: list[str] = []
        (self._record.notices if move.is_news and remark == move.remark else remarks).append(remark)
        self._record.base = tips.get(self._base)
        if lost and tip and await git.contains(tip, lost):
            self._record.base = lost  # So that it is told for as long as it holds.
            self._record.notices.append(plan.lost_base(branch, self._checkout.base, lost))
        if status.branch != branch and plan.may_switch(status, branch_is_new):
            if tip and (refusal := await self._check_out(status.head, tip, status)):
                remarks.append(f"`{branch}` could not be checked out: {refusal}")
            elif tip or not status.head:
                await git("symbolic-ref", "-m", "forgebot: switch", "HEAD", self._local)
                if status.head:
                    remarks.append(f"The thread has moved from `{status.branch}` to `{branch}`.")
                status = status._replace(head=tip, branch=branch)
        if tips.get(self._local_default) != tips.get(self._default) and not status.operation:
            # Agents compare with the local default branch. Git refuses all but a fast-forward.
            await git.try_run("fetch", "--quiet", ".", f"{self._default}:{self._local_default}")
        return status, remarks + await self._track(tips)

    async def _lost_base(self, tips: dict[str, str], earlier: dict[str, str]) -> str | None:
        """Return the commit at which the branch left its base, if the base no longer has that."""
        tip, base = tips.get(self._local), tips.get(self._base)
        before = {self._record.base, earlier.get(self._base)} - {base}
        if self._checkout.source_ref or not (tip and base and any(before)):
            return None
        fork = await self._git.fork_point(tip, *filter(None, before))
        return fork if fork and not await self._git.contains(base, fork) else None

    async def _compare(
        self, tips: dict[str, str], earlier: dict[str, str]
    ) -> plan.BranchComparison:
        published = self._followed in tips
        followed = self._followed if published else self._base
        tip, base = tips.get(self._local), tips.get(followed)
        name = self._checkout.source_ref or followed.removeprefix("refs/remotes/")
        comparison = plan.BranchComparison(
            self._checkout.branch, tip, base, plan.code(name), published
        )
        if not (tip and base):
            return comparison
        last_seen = earlier.get(self._followed)
        ahead = await self._git.count(tip, beyond=base)
        return comparison._replace(
            ahead=ahead,
            behind=await self._git.count(base, beyond=tip),
            was_published=last_seen is not None,
            unpushed=await self._git.count(tip, beyond=last_seen) if ahead and last_seen else ahead,
        )

    async def _move(self, move: plan.Move, to: str, tip: str | None, status: Status) -> str:
        """Move the thread's branch, and return git's reason if it refuses.

        Git refuses rather than overwrite a changed file.
        """
        if move.rewrites and tip:
            await self._git("update-ref", REPLACED + tip, tip)
        is_checked_out = status.branch == self._checkout.branch
        if is_checked_out and (refusal := await self._check_out(tip, to, status)):
            return refusal
        result = await self._git.try_run("update-ref", "-m", "forgebot: follow", self._local, to)
        return "" if result.ok else result.stderr

    async def _check_out(self, old: str | None, new: str, status: Status) -> str:
        """Bring the files from one commit to another, and return git's reason if it refuses."""
        git, modes = self._git, {}
        if old and (unedited := status.unedited | status.slight):
            # Git will not overwrite a file that it calls changed, but writes one that is missing.
            differing = await git("diff-tree", "-r", "--name-only", "-z", old, new, "--")
            for path in unedited.intersection(differing.split("\0")):
                if (self._folder / path).is_file():
                    modes[path] = (self._folder / path).stat().st_mode & 0o777
                    await git.run_program("rm", "--", path)
        result = await git.try_run("read-tree", "-m", "-u", *filter(None, (old, new)))
        if not result.ok and _UNREADABLE.search(result.stderr):
            raise CheckoutError(f"git read-tree failed: {result.stderr}")
        for path, mode in modes.items():
            if not result.ok:
                await git.try_run("checkout-index", "--", path)
            if path in status.slight and not (self._folder / path).is_symlink():
                await git.run_program("chmod", f"{mode:o}", "--", path)
        return "" if result.ok else result.stderr

    async def _track(self, tips: dict[str, str]) -> list[str]:
        """Make the branch track origin's, if that exists, and return remarks for the agent."""
        branch = self._checkout.branch
        if self._pushed not in tips:
            return []
        if self._checkout.source_ref:
            return [f"`origin/{branch}` exists too. Look at it before you push."]
        await self._git("config", "--replace-all", f"branch.{branch}.remote", "origin")
        await self._git("config", "--replace-all", f"branch.{branch}.merge", self._local)
        return []
