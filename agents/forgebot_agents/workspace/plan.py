"""Decides how far a workspace can follow origin without losing anything."""

from typing import NamedTuple

from forgebot_agents.workspace.status import Status, listed


class Standing(NamedTuple):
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
    to: str | None = None
    rewrites: bool = False
    remark: str = ""


def commits(count: int) -> str:
    return f"{count} commit{'' if count == 1 else 's'}"


def move(standing: Standing, status: Status) -> Move:
    """Where the branch should point, and what the agent is told of it."""
    branch, base, base_name = f"`{standing.branch}`", standing.base, standing.base_name
    if base is None:
        return Move(remark=f"{base_name} does not exist, as in an empty repository.")
    if standing.tip is None:
        return Move(base)
    deleted = standing.was_published and not standing.published
    gone = f"{branch} was deleted on origin, perhaps after a merge. " if deleted else ""
    ahead, behind = commits(standing.ahead), commits(standing.behind)
    if not standing.ahead:
        if standing.behind and status.operation:
            return Move(remark=f"{gone}{branch} is {behind} behind {base_name}.")
        return Move(base if standing.behind else None, remark=gone.strip())
    if not standing.published:
        return Move(
            remark=f"{gone}{branch} is not on origin. It has {ahead} that {base_name} lacks"
            + (f", and is {behind} behind it." if standing.behind else ".")
        )
    rewritten = standing.was_published and standing.unpushed < standing.ahead
    if rewritten and not (standing.unpushed or status.changed or status.operation):
        return Move(
            base,
            rewrites=True,
            remark=f"{base_name} was force-pushed, and {branch} now matches it. "
            f"Its earlier tip was {standing.tip}.",
        )
    if rewritten or standing.behind:
        return Move(
            remark=(f"{base_name} was force-pushed. " if rewritten else "")
            + f"{branch} and {base_name} have diverged, with {ahead} only here and {behind} only "
            "there. Nothing was merged: reconcile them before you push."
        )
    return Move(remark=f"{branch} has {ahead} not yet pushed to {base_name}.")


def may_switch(status: Status, branch_is_new: bool) -> bool:
    """An agent that left for another branch keeps it, until the thread's own branch changes."""
    if status.operation or status.changed:
        return False
    return status.head is None or (branch_is_new and status.branch is not None)


def remarks(status: Status, branch: str) -> list[str]:
    """What an earlier run left behind."""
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
