"""Chooses which part of a diff a reviewer is shown, and writes it with line numbers. No I/O."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pathspec

from forgebot.services.findings.diffs import FileDiff, Hunk
from forgebot.services.findings.model import Covered, Scope, SkipReason

LONGEST_DIFF = 300_000
_GENERATED = (
    *("*.lock", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "go.sum"),
    *("*.min.js", "*.min.css", "*.js.map", "*.css.map", "*.pb.go", "*_pb2.py"),
)
_MARKS = {
    **dict.fromkeys(("linguist-generated", "linguist-generated=true", "gitlab-generated"), ""),
    **dict.fromkeys(("-linguist-generated", "linguist-generated=false", "-gitlab-generated"), "!"),
}

Skip = Callable[[FileDiff], SkipReason | None]


@dataclass(frozen=True)
class Selection:
    """The diff for a prompt, and what was left out of it."""

    diff: str
    scope: Scope
    undone: tuple[str, ...] = ()
    """The files that the last review saw changed, and that no longer are."""

    @property
    def is_empty(self) -> bool:
        return not (self.diff or self.scope.overflow or self.undone)


def skipping(ignore: Sequence[str], attributes: str) -> Skip:
    """Build the test for files that are not reviewed. `attributes` is a `.gitattributes`."""
    marked = (
        _MARKS[word] + words[0]
        for words in map(str.split, attributes.splitlines())
        for word in words[1:]
        if word in _MARKS and words[0][0] not in "#!" and "\\" not in words[0]
    )
    ignored = pathspec.GitIgnoreSpec.from_lines(ignore)
    generated = pathspec.GitIgnoreSpec.from_lines([*_GENERATED, *marked])

    def skip(file: FileDiff) -> SkipReason | None:
        # Both names count, so that moving a file into such a folder does not hide it.
        if ignored.match_file(file.path) and ignored.match_file(file.old_path):
            return "ignored"
        if generated.match_file(file.path) and generated.match_file(file.old_path):
            return "generated"
        return "binary or over 2 MiB" if file.is_binary else None

    return skip


def select(files: Sequence[FileDiff], skip: Skip, covered: Covered) -> Selection:
    """Pick the changes that are not yet covered, and as many whole files of them as fit."""
    texts, skipped = {}, {}
    for file in files:
        now, before = set(file.digests()), set(covered.changes.get(file.path, ()))
        if now == before:
            continue
        if reason := skip(file):
            skipped[file.path] = reason
            continue
        fresh = [hunk for hunk in file.hunks if not before.issuperset(hunk.digests())]
        # If a change was only taken back, what remains of the file's diff must stand without it.
        texts[file.path] = _numbered(file, fresh or file.hunks)
    room, overflow = LONGEST_DIFF, set()
    # The smallest go first, so that one huge file does not push all others out.
    for path in sorted(texts, key=lambda path: len(texts[path])):
        if (room := room - len(texts[path])) < 0:
            overflow.add(path)
    scope = Scope(since=covered.commit, overflow=tuple(sorted(overflow)), skipped=skipped)
    undone = covered.changes.keys() - {path for f in files for path in (f.path, f.old_path)}
    diff = "".join(text for path, text in texts.items() if path not in overflow)
    return Selection(diff, scope, tuple(sorted(undone)))


def covered_by(commit: str, files: Sequence[FileDiff], unread: Sequence[str]) -> Covered:
    """Note a review's changes as seen. The next review is given the unread files again."""
    left = set(unread)
    return Covered(commit, {file.path: file.digests() for file in files if file.path not in left})


def _numbered(file: FileDiff, hunks: Sequence[Hunk]) -> str:
    lines = [f"=== {file.path}" + f" ({file.status})" * bool(file.status)]
    for hunk in hunks:
        lines.append("@@")
        lines += (f"{row.new or f'old {row.old}'} {row.sign}{row.text}" for row in hunk.rows)
    return "\n".join(lines) + "\n\n"
