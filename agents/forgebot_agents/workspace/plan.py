"""Decides how far a workspace can follow origin without losing anything."""

from typing import NamedTuple

from forgebot_agents.workspace.status import Status, listed


class BranchComparison(NamedTuple):
    """How the thread's branch compares with what it follows."""

    branch: str
    tip: str | None
    base: str | None
    """The commit that it follows: origin's branch, else the default branch."""
    base_name: str
    published: bool
    """Whether `base` is the branch's own counterpart, and not the default branch."""
    ahead: int = 0
    behind: int = 0
    was_published: bool = False
    unpushed: int = 0
    """Commits that the counterpart lacked when it was last seen."""


class Move(NamedTuple):
    """A decision about the branch: the commit to move it to, if any, and what to tell the agent."""

    to: str | None = None
    rewrites: bool = False
    remark: str = ""


def commits(count: int) -> str:
    """Format a number of commits, such as `1 commit`."""
    return f"{count} commit{'' if count == 1 else 's'}"


def move(comparison: BranchComparison, status: Status) -> Move:
    """Decide where the branch should point, and what the agent is told of it."""
    branch, base, base_name = f"`{comparison.branch}`", comparison.base, comparison.base_name
    if base is None:
        return Move(remark=f"{base_name} does not exist, as in an empty repository.")
    if comparison.tip is None:
        return Move(base)
    deleted = comparison.was_published and not comparison.published
    gone = f"{branch} was deleted on origin, perhaps after a merge. " if deleted else ""
    ahead, behind = commits(comparison.ahead), commits(comparison.behind)
    if not comparison.ahead:
        if comparison.behind and status.operation:
            return Move(remark=f"{gone}{branch} is {behind} behind {base_name}.")
        return Move(base if comparison.behind else None, remark=gone.strip())
    if not comparison.published:
        return Move(
            remark=f"{gone}{branch} is not on origin. It has {ahead} that {base_name} lacks"
            + (f", and is {behind} behind it." if comparison.behind else ".")
        )
    rewritten = comparison.was_published and comparison.unpushed < comparison.ahead
    if rewritten and not (comparison.unpushed or status.changed or status.operation):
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


def may_switch(status: Status, branch_is_new: bool) -> bool:
    """Tell whether the thread's branch may be checked out in place of the current one.

    An agent that left for another branch keeps it, until the thread's own branch changes.
    """
    if status.operation or status.changed:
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
