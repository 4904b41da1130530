"""Findings and reviews as plain values. They are stored, so fields are only ever added."""

from typing import Literal

from msgspec import Struct, field

from forgebot.forges.review_text import LineComment
from forgebot.forges.reviews import PostedComment

Severity = Literal["blocker", "major", "minor"]
SkipReason = Literal["ignored", "generated", "binary or over 2 MiB"]


class Finding(Struct, kw_only=True):
    """One fault that a reviewer reported."""

    id: str = ""
    """`F1` and so on. In a reviewer's answer, it is the earlier finding that this one repeats."""
    severity: Severity
    file: str = ""
    line: int | None = None
    title: str
    text: str = ""
    was_fixed: bool = False
    """An agent of a delivery has tried to fix it."""
    dismissed_by: str | None = None
    reason: str = ""
    end_line: int | None = None
    old_side: bool = False
    """It is about removed lines, and its numbers count in the base's version of the file."""
    quote: tuple[str, ...] = ()
    """The text of its lines: as the reviewer gave it, and once placed, as the diff has it."""
    suggestion: str | None = None
    """The text that replaces its lines. An empty one deletes them."""
    commit: str = ""
    """The commit in which its file and lines count."""
    is_placed: bool = False
    """Its lines were found in the diff, and have not changed since."""
    is_outdated: bool = False
    """Its lines have changed since it was first reported."""
    fixed_in: str = ""
    """The commit whose review found it gone."""
    applied_in: str = ""
    """The commit that `/apply` made of its suggestion."""
    anchor: LineComment | None = None
    """Its position in the diff that it was reported on, as a comment that has no text yet."""
    posted: PostedComment | None = None
    """Where the forge shows it, if it was posted on its line."""

    @property
    def last_line(self) -> int:
        return self.end_line or self.line or 0

    @property
    def where(self) -> str:
        if not (self.file and self.line):
            return self.file
        return f"{self.file}:{self.line}" + f"-{self.last_line}" * (self.last_line > self.line)

    @property
    def is_open(self) -> bool:
        return not (self.dismissed_by or self.fixed_in)


Findings = dict[str, Finding]
"""A pull request's findings by id, oldest first."""


class Covered(Struct, frozen=True):
    """The changes of a pull request that reviews have seen."""

    commit: str = ""
    changes: dict[str, tuple[str, ...]] = {}
    """The digests of each file's changes. A rebase leaves them as they are."""


class Scope(Struct, frozen=True, kw_only=True):
    """What one reviewer was given of a pull request, and what it was not."""

    since: str = ""
    """The commit of the last review, if this one gets only what has changed since."""
    focus: str = ""
    overflow: tuple[str, ...] = ()
    """The files whose diff did not fit into the prompt."""
    skipped: dict[str, SkipReason] = {}
    mistakes: list[str] = []
    """What is wrong with the repository's settings for reviews."""


class Report(Struct, frozen=True, kw_only=True):
    """What one review tells the pull request."""

    commit: str
    summary: str = ""
    scope: Scope = field(default_factory=Scope)
    unread: tuple[str, ...] = ()
    """The files that the reviewer did not read, or does not claim to have read."""
    new: tuple[Finding, ...] = ()
    """The findings that nobody has seen yet, and those that have come back. Gravest first."""
    fixed: tuple[Finding, ...] = ()
    still_open: tuple[Finding, ...] = ()
