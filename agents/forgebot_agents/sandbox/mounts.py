"""Turns wishes about paths into bubblewrap's mounts. Of two nested wishes the deeper one wins."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

Access = Literal["read", "write", "private", "hide", "hide_file"]


class Wish(NamedTuple):
    path: Path
    access: Access
    source: Path | None = None
    """For `private`: the folder that stands in."""


def arguments(wishes: Iterable[Wish]) -> list[str]:
    """Everything else is read-only. Of two wishes for one path the later one wins."""
    chosen = {wish.path: wish for wish in wishes}
    mounts = {Path("/"): Wish(Path("/"), "read")}
    for path in sorted(chosen):
        wish = chosen[path]
        around = next((mounts[parent] for parent in path.parents if parent in mounts), None)
        if around is None or _is_met(wish, around):
            continue
        # A folder that holds a mount can be renamed and replaced, but a mount point cannot.
        between = [parent for parent in reversed(path.parents) if around.path in parent.parents]
        if around.access == "write":
            mounts |= {folder: Wish(folder, "write") for folder in between}
        elif around.access == "private" and between:
            mounts[between[0]] = Wish(between[0], "hide")
        mounts[path] = wish
    return [word for mount in mounts.values() for word in _words(mount)]


def _is_met(wish: Wish, around: Wish) -> bool:
    if wish.access in ("hide", "hide_file"):
        return around.access in ("hide", "private")
    return wish.access == around.access == "read"


def _words(mount: Wish) -> tuple[str, ...]:
    path = str(mount.path)
    return {
        "read": ("--ro-bind", path, path),
        "write": ("--bind", path, path),
        "private": ("--bind", str(mount.source), path),
        "hide": ("--tmpfs", path),
        "hide_file": ("--ro-bind", "/dev/null", path),
    }[mount.access]
