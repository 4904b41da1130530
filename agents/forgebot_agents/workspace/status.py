"""Reads the state of a working tree."""

import os
from pathlib import Path
from typing import NamedTuple

from forgebot_agents.workspace.git import Git
from forgebot_agents.workspace.unedited import Suspect, sort_out

OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or `git am`",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "BISECT_LOG": "bisection",
}
FIELDS_BEFORE_PATH = {"1": 8, "u": 10}
NAMED_PATHS = 10


class Status(NamedTuple):
    """A working tree's commit, branch, changed files and unfinished operation, such as a rebase."""

    head: str | None
    branch: str | None
    """The checked-out branch, or None when HEAD is detached."""
    changed: tuple[str, ...] = ()
    untracked: tuple[str, ...] = ()
    operation: str | None = None
    slight: frozenset[str] = frozenset()
    """The changed paths that have only another mode, or are submodules with untracked files."""
    unedited: frozenset[str] = frozenset()
    """The paths that git calls changed although they hold no work. `changed` leaves them out."""

    @property
    def edited(self) -> tuple[str, ...]:
        """The changed paths that an update must not touch."""
        return tuple(path for path in self.changed if path not in self.slight)


async def read(git: Git, workspace: Path) -> Status:
    """Run `git status` in a workspace and return the result."""
    options = ("--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "-unormal", "-z")
    porcelain = await git("status", *options)
    found = parse(porcelain)
    unedited, slight = await sort_out(git, _suspects(porcelain))
    return found._replace(
        changed=tuple(path for path in found.changed if path not in unedited),
        operation=_operation(workspace / ".git"),
        slight=frozenset(slight),
        unedited=frozenset(unedited),
    )


def _suspects(porcelain: str) -> list[Suspect]:
    rows = (entry.split(" ", 8) for entry in porcelain.split("\0") if entry.startswith("1 .M "))
    return [Suspect(row[8], row[2], row[4], row[5], row[7]) for row in rows]


def _operation(folder: Path) -> str | None:
    return next((name for file, name in OPERATIONS.items() if os.path.lexists(folder / file)), None)


def parse(porcelain: str) -> Status:
    """Parse the output of `git status --porcelain=v2 --branch -z`."""
    headers, changed, untracked = {}, [], []
    for entry in filter(None, porcelain.split("\0")):
        if entry[0] == "#":
            _, name, value = entry.split(" ", 2)
            headers[name] = value
        elif entry[0] == "?":
            untracked.append(entry[2:])
        else:
            changed.append(entry.split(" ", FIELDS_BEFORE_PATH[entry[0]])[-1])
    head, branch = headers["branch.oid"], headers["branch.head"]
    return Status(
        head=None if head == "(initial)" else head,
        branch=None if branch == "(detached)" else branch,
        changed=tuple(changed),
        untracked=tuple(untracked),
    )


def listed(paths: tuple[str, ...] | list[str]) -> str:
    """Format the first few paths for a message. They are quoted, since a stranger may have named
    them.
    """
    more = f" and {len(paths) - NAMED_PATHS} more" if len(paths) > NAMED_PATHS else ""
    return ", ".join(repr(path[:200]) for path in paths[:NAMED_PATHS]) + more
