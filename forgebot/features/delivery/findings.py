"""Reads a reviewer's answer. No I/O."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from forgebot.errors import ForgebotError
from forgebot.intake.cleaning import clean, exposed, may_hide, visible

Severity = Literal["blocker", "major", "minor"]
MOST_FINDINGS = 200
LONGEST_TITLE, LONGEST_FILE, LONGEST_TEXT = 200, 300, 4000
MOST_PARSED = 12_000
"""How many characters of one review are parsed as Markdown, since that holds up every writer."""

_OPENING = re.compile(r'\{\s*"')
_LINE_END = re.compile(r"[`.\r \t]*$", re.MULTILINE)
_SEVERITIES: dict[str, Severity] = {
    **dict.fromkeys(("blocker", "critical", "p0"), "blocker"),
    **dict.fromkeys(("minor", "low", "nit", "info", "suggestion", "p2", "p3"), "minor"),
}


class Unreadable(ForgebotError):
    """A reviewer's answer is not a list of findings. The error says why."""


class Finding(Struct, kw_only=True):
    """One fault that a reviewer reported. Stored, so fields are only ever added."""

    id: str = ""
    severity: Severity
    file: str = ""
    line: int | None = None
    title: str
    text: str = ""
    was_fixed: bool = False
    """An agent has tried to fix it."""
    dismissed_by: str | None = None
    reason: str = ""

    @property
    def identity(self) -> tuple[str, ...]:
        """The file and the title's words, by which a later review's finding is recognised."""
        return self.file, *re.findall(r"\w+", self.title.casefold())

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file


def read(answer: str) -> list[Finding]:
    """Extract the findings from a reviewer's answer, gravest first, or raise `Unreadable`.

    Models wrap JSON in prose, and may quote the empty form too, so every list counts.
    """
    given = list(_lists(answer))
    lists = [each for each, _ in given]
    if not lists:
        raise Unreadable('It has no {"findings": [...]}.')
    if not all(isinstance(each, list) for each in lists):
        raise Unreadable('"findings" is not a list.')
    if not any(lists) and not any(stands_alone for _, stands_alone in given):
        raise Unreadable("It mentions an empty list, but does not give one as its answer.")
    if sum(map(len, lists)) > MOST_FINDINGS:
        raise Unreadable(f"It has more than {MOST_FINDINGS} findings.")
    found = [_finding(item) for each in lists for item in each]
    found.sort(key=lambda each: ("blocker", "major", "minor").index(each.severity))
    room = MOST_PARSED
    for each in (each for each in found if may_hide(each.text)):
        room -= len(each.text)
        each.text = clean(each.text).strip() if room >= 0 else exposed(each.text)
    return found


def _lists(answer: str) -> Iterator[tuple[Any, bool]]:
    """Yield each `findings` value in an answer, with whether its JSON ends a line.

    A real answer ends its line, and a quotation within prose does not.
    """
    # A line break within a string is a common slip, and its meaning is plain.
    decoder, position, misses = json.JSONDecoder(strict=False), 0, 0
    while opening := _OPENING.search(answer, position):
        try:
            value, end = decoder.raw_decode(answer, opening.start())
        except (ValueError, RecursionError):
            if (misses := misses + 1) > MOST_FINDINGS:
                raise Unreadable("Its JSON is broken.") from None
            value, end = {}, opening.start() + 1
        _require_no_list(answer[position : opening.start()])
        position = end
        if "findings" in value:
            yield value["findings"], _LINE_END.match(answer, end) is not None
        else:
            _require_no_list(answer[opening.start() : end])
    _require_no_list(answer[position:])


def _require_no_list(prose: str) -> None:
    """Refuse findings outside valid JSON, so that a broken list cannot pass for a clean review."""
    if re.search(r"""\bfindings\\?["']?\s*:\s*\[\s*\{|"findings"\s*:""", prose):
        raise Unreadable("Its JSON is broken, or has the findings within something else.")


def _finding(item: Any) -> Finding:
    given = item if isinstance(item, dict) else {}
    text = _text(given.get("text"))
    title = " ".join((_text(given.get("title")) or text).split())
    if not title:
        raise Unreadable("A finding has neither a title nor a text.")
    line = re.match(r"[1-9][0-9]{0,8}\b", str(given.get("line")))
    return Finding(
        # What cannot be ranked is not waved through.
        severity=_SEVERITIES.get(_text(given.get("severity")).lower(), "major"),
        file=" ".join(_text(given.get("file")).split()).removeprefix("./")[:LONGEST_FILE],
        line=int(line[0]) if line else None,
        title=title[:LONGEST_TITLE],
        text=visible(text[:LONGEST_TEXT]).strip(),
    )


def _text(value: object) -> str:
    """Return a JSON value as text, without the half surrogate pairs that cannot be stored."""
    return value.encode(errors="replace").decode().strip() if isinstance(value, str) else ""
