"""Parses git's diffs into files, hunks and numbered lines. No I/O."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

OPTIONS = ("-r", "-M", "--raw", "-z", "--patch", "--no-abbrev", "--diff-algorithm=myers")
"""What `git diff-tree` needs for `parse`. The raw part names files without any quoting."""

_RAW = re.compile(r":(\d+) (\d+) ([0-9a-f]+) ([0-9a-f]+) (?:[RC]\d*\0([^\0]+)|\w+)\0([^\0]+)\0")
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


@dataclass(frozen=True, slots=True)
class Row:
    """One line of a hunk, with its number in each version that has it, and no line ending."""

    old: int | None
    new: int | None
    text: str

    @property
    def sign(self) -> str:
        return "+" if self.old is None else "-" if self.new is None else " "


@dataclass(frozen=True)
class Hunk:
    """A stretch of a diff. `old_start` is its first old line, or the one that it is put before."""

    old_start: int
    rows: tuple[Row, ...]

    def digests(self) -> Iterator[str]:
        """Name each run of changed lines by its text and its neighbours, but not its numbers."""
        end = 0
        for is_changed, run in groupby(self.rows, lambda row: row.sign != " "):
            start, end = end, end + len(list(run))
            if is_changed:
                rows = self.rows[max(start - 1, 0) : end + 1]
                yield _digest("\n".join(row.sign + row.text for row in rows))


@dataclass(frozen=True)
class FileDiff:
    """The changes to one file. A file that one side lacks has a mode of zeros there."""

    path: str
    old_path: str
    old_mode: str
    mode: str
    old_blob: str
    blob: str
    is_binary: bool = False
    hunks: tuple[Hunk, ...] = ()

    @property
    def is_deleted(self) -> bool:
        return not int(self.mode)

    @property
    def status(self) -> str:
        """Say what became of the file as a whole, or nothing if it was only edited."""
        if self.is_deleted or not int(self.old_mode):
            return "deleted" if self.is_deleted else "new"
        renamed = f"renamed from {self.old_path}" * (self.path != self.old_path)
        mode = f"mode {self.old_mode} to {self.mode}" * (self.mode != self.old_mode)
        return ", ".join(filter(None, [renamed, mode]))

    def digests(self) -> tuple[str, ...]:
        whole = _digest(self.status + self.blob * self.is_binary)
        return whole, *(each for hunk in self.hunks for each in hunk.digests())


def parse(output: str) -> list[FileDiff]:
    """Parse what `git diff-tree` prints with `OPTIONS`, or with those less `--patch`."""
    entries, position = [], 0
    while entry := _RAW.match(output, position):
        entries.append(entry.groups())
        position = entry.end()
    # A file that became a link, or the reverse, has two patches under the same first line.
    patches = f"\n{output[position + 1 :]}".split("\ndiff --git ")[1:]
    by_file = ([*same] for _, same in groupby(patches, lambda patch: patch.partition("\n")[0]))
    files = []
    for old_mode, mode, old_blob, blob, old_path, path in entries:
        own = next(by_file, [])
        is_binary = any("\nBinary files " in patch for patch in own)
        found = tuple(hunk for patch in own for hunk in hunks(patch))
        names = path, old_path or path
        files.append(FileDiff(*names, old_mode, mode, old_blob, blob, is_binary, found))
    return files


def hunks(patch: str) -> tuple[Hunk, ...]:
    """Parse one file's patch. As in git and on the forges, only a line feed ends a line."""
    found: list[tuple[int, list[Row]]] = []
    old = new = 0
    for line in patch.split("\n"):
        if header := _HUNK.match(line):
            # A side with no lines names the line before the gap.
            old, new = int(header[1]) + (header[2] == "0"), int(header[3]) + (header[4] == "0")
            found.append((old, []))
        elif found and line.startswith((" ", "+", "-")):
            is_old, is_new = line[0] != "+", line[0] != "-"
            text = line[1:].removesuffix("\r")
            found[-1][1].append(Row(old if is_old else None, new if is_new else None, text))
            old, new = old + is_old, new + is_new
    return tuple(Hunk(start, tuple(rows)) for start, rows in found)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
