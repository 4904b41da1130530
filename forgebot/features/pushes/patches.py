"""Reads git's patches as lines added and removed, and compares them. No I/O."""

import re
from collections import Counter
from typing import NamedTuple

OPTIONS = ("-r", "-p", "-U0", "--no-prefix", "--full-index", "--no-renames")
"""The options of `git diff-tree` whose output `parse` reads."""
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_MODE = re.compile(r"(old|new|new file|deleted file) mode (\d+)")


class Edit(NamedTuple):
    """A line that is added to a file or removed. A mode or a binary's content counts as a line."""

    path: str
    adds: bool
    line: str


Patch = Counter[Edit]
"""A change without its positions and context, which a rebase alters."""


def parse(output: str) -> dict[str, Patch]:
    """Return each commit's patch by its id. A comparison of two trees comes under "".

    A merge's patch has only what differs from all of its parents.
    """
    patches = {"": (patch := Patch())}
    path, blobs, parents = "", "", 0
    for row in output.split("\n"):
        if _COMMIT.fullmatch(row):
            patches[row] = patch = Patch()
        elif row.startswith("diff --"):
            _, form, names = row.split(" ", 2)
            path, parents = names[: len(names) // 2] if form == "--git" else names, 0
        elif row.startswith("@@"):
            parents = row.index(" ") - 1
        elif parents:
            if row[:parents] in ("+" * parents, "-" * parents):
                patch[Edit(path, row[0] == "+", row[parents:])] += 1
        elif row.startswith("index "):
            blobs = row.split()[1]
        elif row.startswith("Binary files"):
            for adds, blob in zip((False, True), blobs.split(".."), strict=True):
                if blob.strip("0"):
                    patch[Edit(path, adds, f"\n{blob}")] += 1
        elif mode := _MODE.fullmatch(row):
            patch[Edit(path, mode[1].startswith("new"), f"\n{mode[2]}")] += 1
    return patches


def survives(patch: Patch, before: Patch, after: Patch) -> bool:
    """Tell whether a rewritten branch still has all that a commit did to it.

    `before` and `after` are the whole change of the old and the new branch since they parted.
    """
    for edit in patch:
        opposite = edit._replace(adds=not edit.adds)
        is_missing = after[edit] < before[edit]
        # What a commit took back of the branch's own earlier work does not show in `before`.
        is_undone = not before[edit] and after[opposite] > before[opposite]
        if is_missing or is_undone:
            return False
    return True
