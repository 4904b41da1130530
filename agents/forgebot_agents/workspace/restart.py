"""Takes a workspace off a branch whose pull request was merged or closed, without losing work.

Everything is worked out first and stored in the workspace's record. The steps after that can be
repeated, so the next run finishes what a kill has cut short.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from forgebot_agents.errors import CheckoutError
from forgebot_agents.wire import EndedPull
from forgebot_agents.workspace.carry import Carrier
from forgebot_agents.workspace.git import LOCAL, ORIGIN, Git
from forgebot_agents.workspace.plan import code, commits
from forgebot_agents.workspace.record import Record, Restart
from forgebot_agents.workspace.status import Status

KEPT = "forgebot-kept/"
REPLACED = "refs/forgebot/replaced/"
_QUITS = (
    *((verb, "--quit") for verb in ("rebase", "am", "merge", "cherry-pick")),
    ("bisect", "reset", "HEAD"),
)


def local_ref(pull: EndedPull) -> str:
    """Return the ref under which a workspace has an ended pull request's last commit."""
    return f"refs/forgebot/ended/{pull.ref.removeprefix('refs/')}"


class Restarter:
    """Retires one local branch at a time. `save` stores the record."""

    def __init__(self, git: Git, folder: Path, record: Record, save: Callable[[], None]) -> None:
        self._git, self._folder, self._record, self._save = git, folder, record, save

    @property
    def last_branch(self) -> str | None:
        """The thread's branch in the last run. A detached HEAD counts as work on it."""
        return self._record.branch

    def old_bases(self, last_fetched: str | None) -> list[str]:
        """List where the base has stood. Those commits are nobody's work, even if it lost them."""
        return [commit for commit in (self._record.base, last_fetched) if commit]

    async def retire(
        self, old: str, new: str, onto: str, *, done: Sequence[str], may_carry: bool, now: Status
    ) -> None:
        """Remove the branch `old`. If it is checked out, go on with `new`, at the commit `onto`.

        Commits that `done` does not reach are unpushed work. That is carried over or kept.
        """
        git = self._git
        tip = (await git.tips(LOCAL + old))[LOCAL + old]
        restart = Restart(old=old, old_tip=tip, new=new)
        others = ("--not", onto, *done, "--")
        if old == (now.branch or self.last_branch):
            listed = await git(
                "rev-list", "--reverse", "--topo-order", "--ignore-missing", tip, *others
            )
            carrier = Carrier(git, self._folder)
            try:
                restart = await _plan(carrier, restart, onto, listed.split(), may_carry, now)
            finally:
                await carrier.close()
        else:
            # The agent has left it, perhaps with copies of its commits.
            lacking = ("--cherry-pick", "--right-only", f"{now.head or onto}...{tip}")
            if listed := await git("rev-list", "--ignore-missing", *lacking, *others):
                told = _kept(f"Unpushed work on {code(old)} ({commits(len(listed.split()))})", tip)
                restart = replace(restart, work=tip, notices=(told,))
        self._record.restart = restart
        self._save()
        await self.finish()

    async def finish(self) -> None:
        """Carry out the restart that the record holds, if any."""
        if not (restart := self._record.restart):
            return
        try:
            await self._carry_out(restart)
        except CheckoutError:
            # An agent will work here next, and a later try would overwrite what it does.
            self._record.restart = None
            if restart.work:
                self._record.notices.append(_kept(f"Work on {code(restart.old)}", restart.work))
            self._save()
            raise
        self._record.restart = None
        self._record.notices += restart.notices
        if restart.tip:
            self._record.branch, self._record.base = restart.new, None
        self._save()

    async def _carry_out(self, restart: Restart) -> None:
        git, work = self._git, restart.work
        if work:
            await git("update-ref", LOCAL + _kept_branch(work), work)
        else:
            await git("update-ref", REPLACED + restart.old_tip, restart.old_tip)
        if restart.tip and restart.tree:
            for command in _QUITS if restart.ends_operation else ():
                await git.try_run(*command)
            # A later `git lfs pull` would not fill in a file that is carried over uncommitted.
            filling = git.with_variables(GIT_LFS_SKIP_SMUDGE="0", GIT_LFS_SKIP_DOWNLOAD_ERRORS="1")
            await filling("read-tree", "--reset", "-u", restart.tree)
            await git("update-ref", "-m", "forgebot: restart", LOCAL + restart.new, restart.tip)
            await git("symbolic-ref", "HEAD", LOCAL + restart.new)
            await git("reset", "--quiet")
        if restart.old != restart.new or not restart.tip:
            await git("update-ref", "-d", LOCAL + restart.old)
            await git.try_run("config", "--remove-section", f"branch.{restart.old}")
        # Only then, since retention takes what is under REPLACED for nobody's work.
        if work and restart.is_carried:
            await git("update-ref", REPLACED + work, work)
            await git("update-ref", "-d", LOCAL + _kept_branch(work))

    async def finished_commits(
        self, pull: EndedPull, tips: dict[str, str], last_seen: str | None
    ) -> tuple[list[str], bool]:
        """Return the commits up to which a pull request's branch was merged or rejected, and
        whether the local branch only adds to them.

        After an amend or a rebase it does not, and its commits may be the pull request's again.
        """
        tip, final = tips[LOCAL + pull.branch], tips.get(local_ref(pull))
        if pull.is_merged and final and await self._git.contains(tip, final):
            return [final], True
        pushed = (last_seen, final, pull.commit, tips.get(ORIGIN + pull.branch))
        known = [commit for commit in pushed if commit]
        return known, bool(known) and await self._git.contains(tip, known[0])


async def _plan(
    carrier: Carrier, restart: Restart, onto: str, unpushed: list[str], may_carry: bool, now: Status
) -> Restart:
    """Work out the new branch's commit and files, and what cannot be carried over to it."""
    assert now.head
    is_astray = now.head != restart.old_tip
    work = await carrier.snapshot(now, onto, also=[restart.old_tip] if is_astray else [])
    is_dirty = work != now.head
    tip = None
    if not (is_astray or now.operation or (unpushed and not may_carry)):
        tip = await carrier.replay(unpushed, onto)
    tree = tip and await carrier.apply(now.head, work, tip)
    parts = {
        commits(len(unpushed)): bool(tip) if unpushed else None,
        "uncommitted changes": bool(tree) if is_dirty and not now.operation else None,
        f"an unfinished {now.operation}": False if now.operation else None,
    }
    carried = " and ".join(part for part, fits in parts.items() if fits)
    kept = " and ".join(part for part, fits in parts.items() if fits is False)
    subject, notices = f"Unpushed work on {code(restart.old)}", []
    if carried:
        notices.append(f"{subject} ({carried}) was carried over to {code(restart.new)}.")
    if kept:
        notices.append(_kept(f"{subject} ({kept}) could not be carried over. It", work))
    return replace(
        restart,
        tip=tip or onto,
        tree=tree or tip or onto,
        work=work if carried or kept else None,
        is_carried=not kept,
        ends_operation=bool(now.operation),
        notices=tuple(notices),
    )


def _kept_branch(commit: str) -> str:
    return KEPT + commit[:10]


def _kept(subject: str, commit: str) -> str:
    return f"{subject} is kept in the workspace, on the branch `{_kept_branch(commit)}`."
