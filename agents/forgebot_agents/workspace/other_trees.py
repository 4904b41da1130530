"""Finds work that `git status` in a workspace does not show: in its worktrees and submodules."""

import os
from pathlib import Path
from typing import NamedTuple

from forgebot_agents.workspace import status
from forgebot_agents.workspace.git import Git

MOST_TREES = 20
# Only the agent's commits count, since a pinned commit need not be on any branch of its origin.
_OWN_COMMITS = """
own=$(git rev-list --count -F --committer="<$(git config user.email)>" \
    HEAD --branches --not --remotes --tags --)
printf '%s %s %s\\0' "$own" "$(git rev-parse HEAD)" "$displaypath"
"""


class Worktree(NamedTuple):
    """A further working tree, as `git worktree add` makes it."""

    name: str
    """Its path, which is relative if it lies in the workspace."""
    detached_at: str | None
    edits: str
    """A description of what is not committed there. Empty if there is nothing."""


class Submodule(NamedTuple):
    """A submodule with commits that its own origin lacks."""

    path: str
    head: str
    unpushed: int


async def worktrees(git: Git, workspace: Path) -> list[Worktree]:
    """List the further working trees. One whose folder is gone may still hold commits."""
    if not _has(workspace, ".git/worktrees"):
        return []
    records = (await git("worktree", "list", "--porcelain")).strip().split("\n\n")
    main, *others = (
        dict(line.partition(" ")[::2] for line in record.split("\n")) for record in records
    )
    found = []
    for tree in [each for each in others if "worktree" in each][:MOST_TREES]:
        path, edits = tree["worktree"], ""
        if (await git.run_program("test", "-e", f"{path}/.git")).ok:
            edits = await _edits(git.within(path), workspace)
        name = path.removeprefix(f"{main['worktree']}/")
        found.append(Worktree(name, tree.get("HEAD") if "detached" in tree else None, edits))
    return found


async def _edits(git: Git, workspace: Path) -> str:
    now = await status.read(git, workspace)
    if not (now.changed or now.untracked):
        return ""
    sizes = await git.try_run("diff", "--numstat", "--no-ext-diff", "--no-textconv", "HEAD", "--")
    return repr((now.changed, now.untracked, sizes.output))


async def submodules(git: Git, workspace: Path) -> list[Submodule]:
    """List the submodules with unpushed commits. Pushing the parent sends only a commit's id."""
    if not _has(workspace, ".gitmodules"):
        return []
    listing = await git.try_run("submodule", "--quiet", "foreach", "--recursive", _OWN_COMMITS)
    rows = (row.split(" ", 2) for row in listing.output.split("\0") if row.count(" ") >= 2)
    found = [Submodule(path, head, int(count)) for count, head, path in rows if count.isdecimal()]
    return [each for each in found if each.unpushed][:MOST_TREES]


def _has(workspace: Path, name: str) -> bool:
    return os.path.lexists(workspace / name)
