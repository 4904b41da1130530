"""Moves a workspace's branches. Only full ref names reach git, so that any branch name works."""

from pathlib import Path

from forgebot_agents.wire import Checkout
from forgebot_agents.workspace import plan
from forgebot_agents.workspace.git import Git
from forgebot_agents.workspace.status import Status

SOURCE = "refs/forgebot/source"


class Branches:
    """Keeps the thread's branch, and the local default branch, in step with origin."""

    def __init__(self, git: Git, checkout: Checkout, cache: Path) -> None:
        self._git, self._checkout, self._cache = git, checkout, cache
        self._local = f"refs/heads/{checkout.branch}"
        self._pushed = f"refs/remotes/origin/{checkout.branch}"
        self._followed = SOURCE if checkout.source_ref else self._pushed
        self._default = f"refs/remotes/origin/{checkout.default_branch}"
        self._local_default = f"refs/heads/{checkout.default_branch}"

    async def clone(self, source: str | None) -> list[str]:
        """Clone the cache into the empty workspace, and return remarks for the agent."""
        git = self._git
        await git("clone", "--quiet", "--shared", "--no-checkout", "--", str(self._cache), ".")
        tips = await self._record(source)
        comparison = (await self._compare(tips, {}))._replace(tip=None)
        move = plan.move(comparison, Status(None, None))
        await git("symbolic-ref", "HEAD", self._local)
        if move.to:
            await git("update-ref", self._local, move.to)
            await git("-c", "checkout.workers=0", "read-tree", "--reset", "-u", move.to)
        return [move.remark, *await self._track(tips)]

    async def update(
        self, source: str | None, status: Status, branch_is_new: bool
    ) -> tuple[Status, list[str]]:
        """Follow origin as far as is safe, and return the new status with remarks for the agent."""
        git, branch = self._git, self._checkout.branch
        earlier = await git.tips(self._followed)
        options = ("--quiet", "--prune", "--tags", "--force", "--no-auto-gc")
        refspec = "+refs/heads/*:refs/remotes/origin/*"
        await git("fetch", *options, "--no-write-fetch-head", "--", str(self._cache), refspec)
        tips = await self._record(source)
        comparison = await self._compare(tips, earlier)
        move, tip = plan.move(comparison, status), comparison.tip
        remarks = [move.remark]
        if move.to:
            if refusal := await self._move(move, move.to, tip, status):
                remarks = [f"`{branch}` could not be moved to {comparison.base_name}: {refusal}"]
            else:
                tip = move.to
                if status.branch == branch:
                    status = status._replace(head=tip)
        if status.branch != branch and plan.may_switch(status, branch_is_new):
            if tip and (refusal := await self._check_out(status.head, tip)):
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

    async def _record(self, source: str | None) -> dict[str, str]:
        """Store origin's URL and the source commit, and return the tips of the relevant refs."""
        await self._git("config", "--replace-all", "remote.origin.url", self._checkout.remote)
        if source:
            await self._git("update-ref", SOURCE, source)
        refs = (self._local, self._followed, self._pushed, self._default, self._local_default)
        return await self._git.tips(*refs)

    async def _compare(
        self, tips: dict[str, str], earlier: dict[str, str]
    ) -> plan.BranchComparison:
        published = self._followed in tips
        followed = self._followed if published else self._default
        tip, base = tips.get(self._local), tips.get(followed)
        name = self._checkout.source_ref or followed.removeprefix("refs/remotes/")
        comparison = plan.BranchComparison(self._checkout.branch, tip, base, f"`{name}`", published)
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
            await self._git("update-ref", f"refs/forgebot/replaced/{tip}", tip)
        if status.branch == self._checkout.branch and (refusal := await self._check_out(tip, to)):
            return refusal
        result = await self._git.try_run("update-ref", "-m", "forgebot: follow", self._local, to)
        return "" if result.ok else result.stderr

    async def _check_out(self, old: str | None, new: str) -> str:
        result = await self._git.try_run("read-tree", "-m", "-u", *filter(None, (old, new)))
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
