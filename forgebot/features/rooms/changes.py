"""Works out which paths a push changes."""

from collections.abc import Sequence

from forgebot.mirrors.mirror import Mirror
from forgebot.proxy.push import Update

_NAMES = ("--name-only", "--no-renames", "--ignore-submodules=none", "-z")


def changed_paths(mirror: Mirror, base_branch: str, updates: Sequence[Update]) -> set[str]:
    """Return the paths that a push's new commits touch and leave changed.

    A path that ends up as it was on the branch, or on its base, does not count. So a merge
    or a rebase is not blamed for what it brings along, nor an edit that was undone.
    """
    git, known, base = mirror.git, mirror.on_forge(), mirror.tip(base_branch)
    changed = set[str]()
    for update in updates:
        touched = git("log", "--format=", "--root", "-c", *_NAMES, update.new, "--not", *known)
        found = set(touched.split("\0"))
        for earlier in (git.lookup("merge-base", update.new, base), update.old):
            if earlier.strip("0") and git.lookup("cat-file", "-t", earlier):
                found &= set(git("diff-tree", "-r", *_NAMES, earlier, update.new).split("\0"))
        changed |= found
    return changed - {""}
