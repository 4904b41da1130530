"""Asks git how a workspace differs from its base, committed or not, and changes nothing in it."""

import codecs
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from forgebot_agents.processes import in_thread
from forgebot_agents.wire import Changed, Checkout, FileChange, FileState
from forgebot_agents.workspace import status
from forgebot_agents.workspace.git import ORIGIN, SOURCE, Git
from forgebot_agents.workspace.survey import Surveyor

MOST_FILES, MOST_UNTRACKED = 300, 50
LONGEST_PATCH, LONGEST_IN_ALL = 100_000, 500_000
# Git takes a larger file for binary, and so does not read it.
_SETTINGS = ("-c", "core.bigFileThreshold=1m", "-c", "core.quotePath=true")
_PATCH = ("--patch", "--no-prefix", "--no-color", "--no-ext-diff", "--no-textconv")
_FILE_HEADER = re.compile(r"^diff --git ", re.MULTILINE)
_RENAME = re.compile(r"^rename from (.*)\nrename to (.*)$", re.MULTILINE)
_REMARK = re.compile(r"^(new file|deleted file|new mode \d+|Binary)", re.MULTILINE)
_REMARKS = {"new file": "new", "deleted file": "deleted", "Binary": "binary, or over 1 MB"}


async def read(
    git: Git,
    folder: Path,
    checkout: Checkout,
    first_head: str | None,
    surveyor: Surveyor,
    clean: Callable[[str], str],
) -> Changed:
    """Report what a pull request would show if all of the workspace were pushed.

    Work on the base branch itself is compared with `first_head`, where the session began.
    `clean` masks a text. Raises CheckoutError.
    """
    now = await status.read(git, folder)
    since = None
    if now.head and checkout.branch != checkout.base:
        since = await git.fork_point(now.head, ORIGIN + checkout.base)
    base = checkout.base if since else ""
    since = since or first_head or (await git("hash-object", "-t", "tree", os.devnull)).strip()
    # Unlike `git diff`, this never takes the index's lock from the agent.
    patches = [await git(*_SETTINGS, "diff-index", *_PATCH, "--find-renames", since, "--")]
    untracked = await _untracked(git, now, surveyor)
    for path in untracked[:MOST_UNTRACKED]:
        new = await git.try_run(*_SETTINGS, "diff", "--no-index", *_PATCH, "--", os.devnull, path)
        patches.append(new.output)
    states: dict[str, FileState] = {}
    if now.head and now.head != since:
        pushed = ("--not", since, "--remotes", SOURCE, *surveyor.published, "--")
        listing = ("--format=", "--name-only", "-z", "--ignore-missing", now.head, *pushed)
        states |= dict.fromkeys((await git("log", *listing)).split("\0"), "unpushed")
    states |= dict.fromkeys([*now.changed, *untracked], "uncommitted")
    sections = await in_thread(lambda: _FILE_HEADER.split("".join(patches))[1:])
    return Changed(
        base=base,
        files=tuple(_files(sections[:MOST_FILES], states, clean)),
        left_out=len(sections[MOST_FILES:]) + len(untracked[MOST_UNTRACKED:]),
    )


async def _untracked(git: Git, now: status.Status, surveyor: Surveyor) -> list[str]:
    """List the untracked files that are someone's work, also those inside new folders."""
    own = await in_thread(lambda: set(surveyor.without_hooks_files(now.untracked)))
    if not own:
        return []
    folders = tuple(path for path in own if path.endswith("/"))
    listed = (await git("ls-files", "--others", "--exclude-standard", "-z")).split("\0")
    # What ends in a slash here is a repository of its own.
    found = [p for p in listed if (p in own or p.startswith(folders)) and not p.endswith("/")]
    return sorted(found, key=lambda path: path.count("/"))


def _files(
    sections: Sequence[str], states: dict[str, FileState], clean: Callable[[str], str]
) -> Iterator[FileChange]:
    room = LONGEST_IN_ALL
    for section in sections:
        header, found, rest = section.partition("\n@@")
        hunks = f"@@{rest}" if found else ""
        names = header.partition("\n")[0]
        path = _unquoted(names[: len(names) // 2])
        remarks = [_REMARKS.get(each, each) for each in _REMARK.findall(header)]
        if renamed := _RENAME.search(header):
            path = _unquoted(renamed[2])
            remarks.insert(0, f"renamed from {_unquoted(renamed[1])}")
        # Only whole lines, since a secret that is cut in two is no longer recognised.
        shown = hunks[: hunks.rfind("\n", 0, min(room, LONGEST_PATCH)) + 1]
        room -= len(shown)
        yield FileChange(
            path=clean(path),
            state=states.get(path, "pushed"),
            remark=clean(", ".join(remarks)),
            added=hunks.count("\n+"),
            removed=hunks.count("\n-"),
            # `clean` would begin a new line at a carriage return.
            patch=clean(shown.replace("\r", "")),
            is_cut=shown != hunks,
        )


def _unquoted(name: str) -> str:
    """Undo git's quoting of a path that has unusual characters."""
    if not name.startswith('"'):
        return name
    return os.fsdecode(codecs.decode(name[1:-1], "unicode_escape").encode("latin-1"))
