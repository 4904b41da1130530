"""Decides how far a workspace can follow origin without losing anything."""

import re
import shlex
from typing import NamedTuple

from forgebot_agents.workspace.status import Status, listed


class BranchComparison(NamedTuple):
    """How the thread's branch compares with what it follows."""

    branch: str
    tip: str | None
    base: str | None
    """The commit that it follows: origin's branch, else the base branch."""
    base_name: str
    published: bool
    """Whether `base` is the branch's own counterpart, and not the base branch."""
    ahead: int = 0
    behind: int = 0
    was_published: bool = False
    unpushed: int = 0
    """Commits that the counterpart lacked when it was last seen."""
    is_only_old_base: bool = False
    """Whether all its commits came from a base that has since been rewritten or replaced."""


class Move(NamedTuple):
    """A decision about the branch: the commit to move it to, if any, and what to tell the agent."""

    to: str | None = None
    rewrites: bool = False
    remark: str = ""
    is_news: bool = False
    """Whether the thread is told too."""


def code(name: str) -> str:
    """Format text as Markdown code, also if it has backticks, as a branch's name may."""
    fence = "`" * (1 + max(map(len, re.findall("`+", name)), default=0))
    return f"`{name}`" if fence == "`" else f"{fence} {name} {fence}"


def commits(count: int) -> str:
    """Format a number of commits, such as `1 commit`."""
    return f"{count} commit{'' if count == 1 else 's'}"


def move(comparison: BranchComparison, status: Status) -> Move:
    """Decide where the branch should point, and what the agent is told of it."""
    branch, base, base_name = code(comparison.branch), comparison.base, comparison.base_name
    if base is None:
        return Move()
    if comparison.tip is None:
        return Move(base)
    deleted = comparison.was_published and not comparison.published
    gone = f"{branch} was deleted on origin. " if deleted else ""
    ahead, behind = commits(comparison.ahead), commits(comparison.behind)
    if not comparison.ahead:
        if comparison.behind and status.operation:
            return Move(remark=f"{gone}{branch} is {behind} behind {base_name}.")
        return Move(base if comparison.behind else None, remark=gone.strip())
    is_busy = bool(status.edited or status.operation)
    if comparison.is_only_old_base and not (comparison.published or is_busy):
        told = f"{base_name} no longer has the commit that {branch} stood at, and it has followed."
        return Move(base, rewrites=True, remark=told, is_news=True)
    if not comparison.published:
        return Move(
            remark=f"{gone}{branch} is not on origin. It has {ahead} that {base_name} lacks"
            + (f", and is {behind} behind it." if comparison.behind else "."),
            is_news=deleted,
        )
    rewritten = comparison.was_published and comparison.unpushed < comparison.ahead
    if rewritten and not (comparison.unpushed or is_busy):
        return Move(
            base,
            rewrites=True,
            remark=f"{base_name} was force-pushed, and {branch} now matches it. "
            f"Its earlier tip was {comparison.tip}.",
        )
    if rewritten or comparison.behind:
        return Move(
            remark=(f"{base_name} was force-pushed. " if rewritten else "")
            + f"{branch} and {base_name} have diverged, with {ahead} only here and {behind} only "
            "there. Nothing was merged: reconcile them before you push."
        )
    return Move(remark=f"{branch} has {ahead} not yet pushed to {base_name}.")


def lost_base(branch: str, base: str, fork: str) -> str:
    """Say that a branch stands on commits that its base no longer has, and what mends that."""
    rebase = code(f"git rebase --autostash --onto {shlex.quote(f'origin/{base}')} {fork[:12]}")
    return (
        f"{code(base)} does not have the commit that {code(branch)} started from: the base was "
        f"rewritten or replaced. Nothing was moved. {rebase} leaves the old base's commits out."
    )


def may_switch(status: Status, branch_is_new: bool) -> bool:
    """Tell whether the thread's branch may be checked out in place of the current one.

    An agent that left for another branch keeps it, until the thread's own branch changes.
    """
    if status.operation or status.edited:
        return False
    return status.head is None or (branch_is_new and status.branch is not None)


def remarks(status: Status, branch: str) -> list[str]:
    """Describe what an earlier run left behind, for the agent."""
    found = []
    if status.operation:
        found.append(f"A {status.operation} is in progress. Finish or abort it first.")
    if status.branch != branch:
        place = f"`{status.branch}` is checked out" if status.branch else "HEAD is detached"
        found.append(f"{place}, as an earlier run left it. This thread's branch is `{branch}`.")
    if status.changed:
        found.append(f"Uncommitted changes were kept in {listed(status.changed)}.")
    if status.untracked:
        found.append(f"Untracked files were kept: {listed(status.untracked)}.")
    return found
