"""Describes a review that is to be posted, and writes its Markdown. No I/O."""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from msgspec import Struct

MARKER_START = "<!-- forgebot:review:"
_BLOCKS = MarkdownIt("commonmark").disable("inline")
# Room for a marker, a closing fence and the note that the text was cut.
_RESERVE = 1000


class DiffLine(Struct, frozen=True, kw_only=True):
    """A line of a diff. An added one has only `new`, a removed one only `old`, and others both."""

    old: int | None = None
    new: int | None = None

    @property
    def number(self) -> int:
        return self.new or self.old or 0


class LineComment(Struct, frozen=True, kw_only=True):
    """A comment on a line, or on a range within one hunk and one side. It may be stored."""

    key: str
    """Tells it from the review's other comments, such as `F1`."""
    path: str
    """The file's path in the reviewed commit, or the path that a deleted file had."""
    old_path: str = ""
    """The path that a renamed file had."""
    line: DiffLine
    """The line, or the last of the range."""
    start: DiffLine | None = None
    """The first line of a range."""
    text: str
    suggestion: str | None = None
    """The text that replaces those lines. An empty one deletes them."""
    replaced: str = ""
    """Those lines as they are, which a forge without suggestions shows in a diff."""

    @property
    def is_old_side(self) -> bool:
        return self.line.new is None or (self.start is not None and self.start.new is None)

    @property
    def span(self) -> tuple[int, int]:
        """The numbers of the first and the last line, on the comment's side."""
        start, line = self.start or self.line, self.line
        if self.is_old_side:
            return start.old or start.number, line.old or line.number
        return start.number, line.number


class NewReview(Struct, frozen=True, kw_only=True):
    """A review of one commit. It may be stored."""

    key: str
    """Tells it from the pull request's other reviews, in letters, digits and `:/_.`."""
    commit: str
    summary: str
    comments: tuple[LineComment, ...] = ()

    def marker(self, comment: LineComment | None = None) -> str:
        """Return the hidden last line of the summary or of a comment, by which it is found."""
        return f"{MARKER_START}{self.key}{f':{comment.key}' if comment else ''} -->"


def inline(
    review: NewReview, comment: LineComment, limit: int, *, block: str = "", shows_range: bool
) -> str:
    """Write an inline comment. `block` is the forge's word for a suggestion, if it has one."""
    first, last = comment.span
    parts = [_closed(comment.text)]
    if first != last and not shows_range:
        parts.append(f"<sub>{_lines(comment).capitalize()}</sub>")
    change = _change(comment, "" if comment.is_old_side else block)
    # Half a suggestion could be applied, so one that does not fit is left out.
    if sum(map(len, (*parts, change))) <= limit - _RESERVE:
        parts.append(change)
    return _ended(parts, review.marker(comment), limit)


def summary(review: NewReview, unplaced: Sequence[LineComment], limit: int) -> str:
    """Write a review's summary, followed by the comments that could not be put on their lines."""
    parts = [_closed(review.summary)]
    for comment in unplaced:
        where = f"{quoted_path(comment.path)}, {_lines(comment)}, as of {review.commit[:10]}:"
        parts += ["---", where, _closed(comment.text), _change(comment, "")]
    return _ended(parts, review.marker(), limit)


def quoted_path(path: str) -> str:
    """Write a path as code, whatever characters it has."""
    ticks = "`" * (_longest_ticks(path) + 1)
    return f"{ticks} {' '.join(path.split())} {ticks}"


def _lines(comment: LineComment) -> str:
    first, last = comment.span
    lines = f"line {last}" if first == last else f"lines {first} to {last}"
    return f"{lines} of the old version" if comment.is_old_side else lines


def _change(comment: LineComment, block: str) -> str:
    """Write a suggestion as the forge's own kind of block, or else as a diff."""
    if comment.suggestion is None:
        return ""
    lines = _split(comment.suggestion)
    if not block:
        lines = [*(f"-{old}" for old in _split(comment.replaced)), *(f"+{new}" for new in lines)]
    fence = "`" * max(3, _longest_ticks("\n".join(lines)) + 1)
    return "\n".join([fence + (block or "diff"), *lines, fence])


def _split(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _closed(text: str) -> str:
    """Close a code fence that the text leaves open, which would swallow what follows."""
    text = text.strip()
    last = _BLOCKS.parse(f"{text}\n\nmore")[-1]
    return f"{text}\n{last.markup}" if last.type == "fence" else text


def _ended(parts: Sequence[str], marker: str, limit: int) -> str:
    text = "\n\n".join(filter(None, parts))
    if len(text) > limit - _RESERVE // 2:
        text = f"{_closed(text[: limit - _RESERVE])}\n\n(The rest is too long for the forge.)"
    return f"{text}\n\n{marker}"
