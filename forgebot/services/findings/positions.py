"""Finds a finding's lines in a diff, and follows them to a later commit. No I/O.

Models miscount, so a quotation counts for more than a number. In doubt a finding gets no position,
and goes into the summary.
"""

import re
import textwrap
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from forgebot.forges.review_text import DiffLine, LineComment
from forgebot.intake.cleaning import visible
from forgebot.model.wording import fenced, paragraphs
from forgebot.services.findings.diffs import FileDiff, Hunk, Row
from forgebot.services.findings.model import Finding

SHORTEST_FRAGMENT = 8
"""A quotation that is shorter than this must be a whole line."""
_MARGIN = re.compile(r"^\s*(?:(?:old )?\d+(?: [ +-]|[:|])|[+-])")
_MASKS = ("[masked]", "***")


def place(finding: Finding, files: Sequence[FileDiff], existing: Collection[str] = ()) -> Finding:
    """Return the finding with its true path and lines, and `is_placed` if the diff shows them.

    `existing` has paths that are known to be files of the commit, which are taken as they are.
    """
    file = _file_of(finding, files, existing)
    named = replace(finding, file=file.path) if file else finding
    if file is None or not (rows := _rows_of(finding, file)):
        return replace(_without_suggestion(named), quote=())
    old_side = any(row.new is None for row in rows)
    first, last = (row.old if old_side else row.new for row in (rows[0], rows[-1]))
    placed = replace(
        named,
        line=first,
        end_line=last if last != first else None,
        old_side=old_side,
        quote=tuple(row.text for row in rows),
        is_placed=True,
        anchor=_anchor(file, rows),
    )
    if (suggestion := finding.suggestion) is None:
        return placed
    present = "\n".join(placed.quote)
    # What was masked or cannot be seen must not be committed on the strength of a look at it.
    is_garbled = any(mask in suggestion and mask not in present for mask in _MASKS)
    if suggestion == present or is_garbled or visible(suggestion) != suggestion:
        return replace(placed, suggestion=None)
    is_exact = len(rows) == _length(finding) and not old_side and file.mode.startswith("100")
    # Beside a part of a line, a suggestion may be meant for only that part.
    is_whole = all(
        _squeezed(rows[0].text) in (_squeezed(line), _squeezed(_MARGIN.sub("", line)))
        for line in finding.quote[:1]
    )
    return placed if is_exact and is_whole else _without_suggestion(placed)


def follow(finding: Finding, commit: str, change: FileDiff | None) -> Finding:
    """Carry a finding to another commit. `change` is its file's diff to there, with no context."""
    moved = replace(finding, commit=commit)
    if change is None:
        return moved
    moved = replace(moved, file=change.path)
    if finding.old_side or not finding.line or change.is_deleted or change.is_binary:
        return outdated(moved) if change.blob != change.old_blob else moved
    shift, is_touched = 0, False
    for hunk in change.hunks:
        removed = sum(row.new is None for row in hunk.rows)
        if hunk.old_start + removed <= finding.line:
            shift += len(hunk.rows) - 2 * removed
        elif hunk.old_start <= finding.last_line:
            is_touched = True
    end_line = finding.end_line and finding.end_line + shift
    moved = replace(moved, line=finding.line + shift, end_line=end_line)
    return outdated(moved) if is_touched else moved


def outdated(finding: Finding) -> Finding:
    return replace(finding, is_outdated=True, is_placed=False)


def _anchor(file: FileDiff, rows: Sequence[Row]) -> LineComment:
    start, end = (DiffLine(old=row.old, new=row.new) for row in (rows[0], rows[-1]))
    return LineComment(
        key="",
        text="",
        path=file.path,
        old_path=file.old_path if file.old_path != file.path else "",
        line=end,
        start=start if start != end else None,
    )


def _without_suggestion(finding: Finding) -> Finding:
    """Turn a suggestion whose lines are in doubt into text, which nothing can apply."""
    shown = fenced(textwrap.dedent(visible(finding.suggestion))) if finding.suggestion else ""
    return replace(finding, text=paragraphs(finding.text, shown), suggestion=None)


def _length(finding: Finding) -> int:
    """Count the lines that the reviewer meant. A quotation may stand in for `end_line`."""
    if finding.line and finding.end_line:
        return finding.end_line - finding.line + 1
    return len(finding.quote) or 1


def _file_of(
    finding: Finding, files: Sequence[FileDiff], existing: Collection[str]
) -> FileDiff | None:
    given = finding.file
    by_path = {file.old_path: file for file in files if file.old_path not in existing}
    by_path |= {file.path: file for file in files}
    if given in by_path or given in existing:
        return by_path.get(given)
    bare = given.replace("\\", "/").lstrip("/")
    if file := by_path.get(bare) or by_path.get(re.sub(r"^[ab]/(\./)?", "", bare)):
        return file
    # A path from the checkout's top down, or a bare name, could also mean an unchanged file.
    alike = {
        file.path: file
        for path, file in by_path.items()
        if f"/{bare}".endswith(f"/{path}") or path.endswith(f"/{bare}")
        if finding.quote and _rows_of(finding, file)
    }
    return next(iter(alike.values())) if len(alike) == 1 else None


def _rows_of(finding: Finding, file: FileDiff) -> list[Row]:
    """Find the lines that a finding means, all within one hunk. Returns none if in doubt."""
    old_side = finding.old_side or file.is_deleted
    counted = _counted(finding, file, old_side)
    if not finding.quote or (counted and _holds(counted, finding.quote)):
        return counted
    for side in (old_side, not old_side):
        if matches := _quoted(finding.quote, file.hunks, side):
            return _likeliest(finding, matches, side)
    return []


def _holds(rows: Sequence[Row], quote: Sequence[str]) -> bool:
    """Tell whether a quotation is part of the first of these lines, however short it is."""
    return len(quote) == 1 and _squeezed(quote[0]) in _squeezed(rows[0].text)


def _counted(finding: Finding, file: FileDiff, old_side: bool) -> list[Row]:
    """Find a finding's lines by their numbers alone."""
    for hunk in file.hunks:
        rows = _side(hunk, old_side)
        for index, row in enumerate(rows):
            if _number(row, old_side) == finding.line:
                is_clear = old_side or not _may_count_as_old(finding, file, hunk, row)
                return rows[index : index + _length(finding)] if is_clear else []
    return []


def _may_count_as_old(finding: Finding, file: FileDiff, hunk: Hunk, row: Row) -> bool:
    """Tell whether a renamed file's old name was given, and the number meant another line there."""
    if file.path == file.old_path or not finding.file.endswith(file.old_path):
        return False
    replaces = row.old is None and any(r.old == row.new and r.new is None for r in hunk.rows)
    return finding.file != file.path and row.old != row.new and not replaces


def _likeliest(finding: Finding, matches: Sequence[list[Row]], old_side: bool) -> list[Row]:
    """Choose among the places that a quotation fits. Each runs on to the end of its hunk."""
    starts = {_number(rows[0], old_side): rows for rows in matches}
    if finding.line in starts:
        return starts[finding.line][: _length(finding)]
    within = range(finding.line or 0, finding.last_line + 1)
    fitting = [rows for start, rows in starts.items() if start in within] or matches
    # Its numbers are wrong, so only the quotation tells how far it reaches.
    return fitting[0][: len(finding.quote)] if len(fitting) == 1 else []


def _quoted(quote: Sequence[str], hunks: Sequence[Hunk], old_side: bool) -> list[list[Row]]:
    """List where a quotation begins. A model may shorten it, or copy the diff's margin with it."""
    sides = [_side(hunk, old_side) for hunk in hunks]
    plain = [_squeezed(line) for line in quote]
    bare = [_squeezed(_MARGIN.sub("", line)) for line in quote]
    for wanted in (plain, bare, plain[:1], bare[:1]):
        matches = [
            rows[index:]
            for rows in sides
            for index in range(len(rows) - len(wanted) + 1)
            if all(_shows(rows[index + offset], line) for offset, line in enumerate(wanted))
        ]
        if matches:
            return matches
    return []


def _shows(row: Row, quoted: str) -> bool:
    text = _squeezed(row.text)
    return quoted == text or (len(quoted) >= SHORTEST_FRAGMENT and quoted in text)


def _squeezed(text: str) -> str:
    return "".join(text.removeprefix("\ufeff").split())


def _side(hunk: Hunk, old_side: bool) -> list[Row]:
    return [row for row in hunk.rows if _number(row, old_side)]


def _number(row: Row, old_side: bool) -> int | None:
    return row.old if old_side else row.new
