"""Turns rules about paths into bubblewrap's mounts. Of two nested rules the deeper one wins."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

Access = Literal["read", "write", "private", "hide", "hide_file", "link"]
ROOT = Path("/")


class MountRule(NamedTuple):
    """The access that a run gets to one path and everything below it."""

    path: Path
    access: Access
    source: Path | None = None
    """What is mounted at `path` instead of the machine's own, or where a `link` leads."""


def is_below(path: Path, folder: Path) -> bool:
    """Tell whether a path is inside a folder. `in path.parents` makes a Path of each parent."""
    depth = len(folder.parts)
    return len(path.parts) > depth and path.parts[:depth] == folder.parts


def arguments(rules: Iterable[MountRule]) -> list[str]:
    """Return bubblewrap's arguments for these rules. Paths with no rule are read-only.

    Of two rules for one path the later one wins. A rule that hides `/` leaves only the others.
    """
    chosen = {rule.path: rule for rule in rules}
    mounts = {ROOT: chosen.get(ROOT, MountRule(ROOT, "read"))}
    for path in sorted(chosen):
        # In this order, the last mount above a path is the nearest.
        rule = chosen[path]
        around = next(
            (each for each in reversed(mounts.values()) if is_below(path, each.path)), None
        )
        if around is None or _is_met(rule, around):
            continue
        # A folder that holds a mount can be renamed and replaced, but a mount point cannot.
        between = [parent for parent in reversed(path.parents) if is_below(parent, around.path)]
        if rule.access == "link" and around.access == "private" and not between:
            continue  # It would be made in a folder that the run can change.
        if around.access == "write":
            mounts |= {folder: MountRule(folder, "write") for folder in between}
        elif around.access == "private" and between:
            mounts[between[0]] = MountRule(between[0], "hide")
        mounts[path] = rule
    if mounts[ROOT].access == "hide":
        del mounts[ROOT]  # bubblewrap begins with an empty one.
    return [word for mount in mounts.values() for word in _words(mount)]


def _is_met(rule: MountRule, around: MountRule) -> bool:
    """Tell whether the enclosing mount already gives what the rule asks."""
    if rule.access in ("hide", "hide_file"):
        return around.access in ("hide", "private")
    return rule.access in ("read", "link") and around.access == "read"


def _words(mount: MountRule) -> tuple[str, ...]:
    path, source = str(mount.path), str(mount.source or mount.path)
    return {
        # Another run may delete a file in the home between our look and the mount.
        "read": ("--ro-bind-try", source, path),
        "write": ("--bind", source, path),
        "private": ("--bind", source, path),
        "link": ("--symlink", source, path),
        "hide": ("--tmpfs", path),
        "hide_file": ("--ro-bind", "/dev/null", path),
    }[mount.access]
