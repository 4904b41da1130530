"""Turns rules about paths into bubblewrap's mounts. Of two nested rules the deeper one wins."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

Access = Literal["read", "write", "private", "hide", "hide_file"]


class MountRule(NamedTuple):
    """The access that a run gets to one path and everything below it."""

    path: Path
    access: Access
    source: Path | None = None
    """The folder that replaces `path`, where the access is `private`."""


def arguments(rules: Iterable[MountRule]) -> list[str]:
    """Return bubblewrap's arguments for these rules. Paths with no rule are read-only.

    Of two rules for one path the later one wins.
    """
    chosen = {rule.path: rule for rule in rules}
    mounts = {Path("/"): MountRule(Path("/"), "read")}
    for path in sorted(chosen):
        rule = chosen[path]
        around = next((mounts[parent] for parent in path.parents if parent in mounts), None)
        if around is None or _is_met(rule, around):
            continue
        # A folder that holds a mount can be renamed and replaced, but a mount point cannot.
        between = [parent for parent in reversed(path.parents) if around.path in parent.parents]
        if around.access == "write":
            mounts |= {folder: MountRule(folder, "write") for folder in between}
        elif around.access == "private" and between:
            mounts[between[0]] = MountRule(between[0], "hide")
        mounts[path] = rule
    return [word for mount in mounts.values() for word in _words(mount)]


def _is_met(rule: MountRule, around: MountRule) -> bool:
    """Tell whether the enclosing mount already gives what the rule asks."""
    if rule.access in ("hide", "hide_file"):
        return around.access in ("hide", "private")
    return rule.access == around.access == "read"


def _words(mount: MountRule) -> tuple[str, ...]:
    path = str(mount.path)
    return {
        # Another run may delete a file in the home between our look and the mount.
        "read": ("--ro-bind-try", path, path),
        "write": ("--bind", path, path),
        "private": ("--bind", str(mount.source), path),
        "hide": ("--tmpfs", path),
        "hide_file": ("--ro-bind", "/dev/null", path),
    }[mount.access]
