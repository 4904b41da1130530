"""Finds the files that git calls changed although nobody has edited them.

A file that was committed against today's `.gitattributes`, with CRLF or without an LFS pointer, is
changed as soon as it is checked out. A submodule is changed until it has followed its parent.
"""

from collections.abc import Sequence
from typing import NamedTuple

from forgebot_agents.workspace.git import GITLINK, Git

PATHS_AT_ONCE = 200


class Suspect(NamedTuple):
    """A path that differs between the index and the working tree, and nowhere else."""

    path: str
    submodule: str
    """Git's letters for a submodule: `C` another commit, `M` changed files, `U` untracked ones."""
    index_mode: str
    tree_mode: str
    blob: str


async def sort_out(git: Git, suspects: Sequence[Suspect]) -> tuple[set[str], set[str]]:
    """Return the paths that hold no work, and those whose change need not hold up an update.

    The latter have only another mode, or are submodules with only untracked files.
    """
    unedited, slight = set[str](), set[str]()
    files = [s for s in suspects if s.index_mode[:3] == s.tree_mode[:3] == "100"]
    for start in range(0, len(files), PATHS_AT_ONCE):
        some = files[start : start + PATHS_AT_ONCE]
        hashed = await git.try_run("hash-object", "--no-filters", "--", *(s.path for s in some))
        for file, blob in zip(some, hashed.output.split(), strict=False):
            if blob == file.blob:
                (unedited if file.index_mode == file.tree_mode else slight).add(file.path)
    for each in suspects:
        is_unchanged_inside = each.tree_mode == GITLINK and "M" not in each.submodule
        if is_unchanged_inside and ("C" not in each.submodule or await _lags(git, each.path)):
            (slight if "U" in each.submodule else unedited).add(each.path)
    return unedited, slight


async def _lags(git: Git, path: str) -> bool:
    """Tell whether a submodule is at a commit that its parent's history has recorded."""
    commit = (await git.try_run("-C", f"./{path}", "rev-parse", "HEAD")).output.strip()
    changes = ("log", "-100", "--format=", "--raw", "--no-abbrev", "--ignore-submodules=none")
    recorded = await git.try_run(*changes, "HEAD", "--", f":(literal){path}")
    return bool(commit) and commit in recorded.output
