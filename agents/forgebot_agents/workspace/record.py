"""Stores what the runner remembers of a workspace, where no agent can change it."""

import os
from pathlib import Path

import msgspec

from forgebot_agents.workspace.trusted import Swap


class Restart(msgspec.Struct, frozen=True, kw_only=True):
    """A move off a branch that is over. It is recorded before it is made."""

    old: str
    old_tip: str
    new: str
    tip: str | None = None
    """The commit for `new`, or None if `old` is not checked out and is only removed."""
    tree: str | None = None
    """The files to check out: those of `tip`, with any uncommitted changes."""
    work: str | None = None
    """A commit that holds all the unpushed work, if there is any."""
    is_carried: bool = False
    """Whether `tip` and `tree` have all of that work."""
    ends_operation: bool = False
    notices: tuple[str, ...] = ()


class Record(msgspec.Struct, kw_only=True):
    """The state of a workspace between runs. Stored as JSON, so fields are only ever added."""

    generation: int
    complete: bool = False
    """Whether the first checkout finished. Until then the folder holds no one's work."""
    branch: str | None = None
    """The thread's branch, when it was last checked out."""
    filled: str | None = None
    """The commit and remote for which every submodule and LFS file arrived."""
    swap: Swap | None = None
    base: str | None = None
    """The commit of the base branch that the thread's branch was last measured against."""
    restart: Restart | None = None
    notices: list[str] = []
    """What the thread has yet to be told."""
    hook_times: list[tuple[int, int]] = []
    """When `setup` and `teardown` last ran, from and to, in nanoseconds."""
    hook_names: list[str] = []
    """Digests of the names that they made at the top of the workspace."""
    hook_marks: list[str] = []
    """The marks of the other files that they left, and nobody has changed since."""
    work_marks: list[str] = []
    """The marks of files that hold somebody's work, although a hook has touched them since."""
    cache: str = ""
    """The cache that it borrows from, for when the gateway no longer knows its thread."""
    published: list[str] = []
    """Commits that the forge has been seen to have."""
    has_environment: bool = False
    """Whether it has had a copy of a build, or a `setup` of its own that succeeded."""
    set_up_for: list[str] = []
    """The states of the environment's inputs for which `setup` need not run."""
    is_home_set_up: bool = False
    """Whether the home that is kept has its part of that. A read-only run has another home."""
    untracked_before: list[bytes] | None = None
    """The untracked paths from before the environment was prepared, until its own are excluded."""

    def save(self, path: Path) -> None:
        """Write the record atomically, if it has changed."""
        content = msgspec.json.encode(self)
        if path.exists() and path.read_bytes() == content:
            return
        path.parent.mkdir(exist_ok=True)
        draft = path.with_suffix(".draft")
        with draft.open("wb") as file:
            file.write(content)
            if self.complete:
                # If a power cut undid this, the next run would clear the folder.
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)


def load(path: Path) -> Record | None:
    """Read a record, or return None if it is missing or damaged."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=Record)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
