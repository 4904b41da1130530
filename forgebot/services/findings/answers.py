"""Reads a reviewer's answer. No I/O."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from forgebot.errors import ForgebotError
from forgebot.intake.cleaning import clean, exposed, may_hide, visible
from forgebot.services.findings.model import Finding, Severity

MOST_FINDINGS = 200
LONGEST_TITLE, LONGEST_FILE, LONGEST_TEXT = 200, 300, 4000
LONGEST_SUMMARY, LONGEST_SUGGESTION = 600, 8000
MOST_PARSED = 12_000
"""How many characters of one review are parsed as Markdown, since that holds up every writer."""

_OPENING = re.compile(r'\{\s*"')
_LINE_END = re.compile(r"[`.\r \t]*$", re.MULTILINE)
_GAVE_UP = re.compile(
    r"(?:\bI(?: was|'m| am)? |(?:^|[.\"]\s?))(?:could ?n[o']t|can ?not|can't"
    r"|(?:unable|not able) to)"
    r" (?:review|access|read|see|inspect|open) (?:the|this|any)(?: \w+)? "
    r"(?:diff|code|changes?|files|repo|repository|checkout|pull request|PR)\b",
    re.IGNORECASE | re.MULTILINE,
)
_ASKS_FOR_REMOVAL = re.compile(
    r"\b(?:remov|delet|drop|unused|dead|left ?over|debug|redundant|duplicat|unne[ce]|stray)", re.I
)
_FENCED = re.compile(r"\s*```[\w+-]*\n(.*?)\n?```\s*", re.DOTALL)
_SEVERITIES: dict[str, Severity] = {
    **dict.fromkeys(("blocker", "critical", "p0"), "blocker"),
    **dict.fromkeys(("minor", "low", "nit", "info", "suggestion", "p2", "p3"), "minor"),
}


class Unreadable(ForgebotError):
    """A reviewer's answer is not a list of findings. The error says why."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What a reviewer says. Only its form has been checked."""

    findings: list[Finding]
    """Gravest first."""
    summary: str = ""
    fixed: Collection[str] | None = None
    """The ids of the earlier findings that are gone, or None if it does not say."""
    unread: tuple[str, ...] | None = None
    """The files that it did not read, or None if it does not say."""


def read(answer: str) -> Answer:
    """Extract the findings from a reviewer's answer, or raise `Unreadable`.

    Models wrap JSON in prose, and may quote the empty form too, so every list counts.
    """
    given = list(_lists(answer))
    lists = [each["findings"] for each, _ in given]
    if not lists:
        raise Unreadable('It has no {"findings": [...]}.')
    if not all(isinstance(each, list) for each in lists):
        raise Unreadable('"findings" is not a list.')
    if not any(lists) and not any(stands_alone for _, stands_alone in given):
        raise Unreadable("It mentions an empty list, but does not give one as its answer.")
    if sum(map(len, lists)) > MOST_FINDINGS:
        raise Unreadable(f"It has more than {MOST_FINDINGS} findings.")
    rest = {key: value for each, _ in given for key, value in each.items()}
    error = rest.get("error") if _text(rest.get("error")).lower() not in ("none", "null") else ""
    if not any(lists) and (error or _GAVE_UP.search(answer)):
        raise Unreadable("It has no findings, but says that the change could not be reviewed.")
    found = [_finding(item) for each in lists for item in each]
    found.sort(key=lambda each: ("blocker", "major", "minor").index(each.severity))
    room = MOST_PARSED
    for each in (each for each in found if may_hide(each.text)):
        room -= len(each.text)
        each.text = clean(each.text).strip() if room >= 0 else exposed(each.text)
    summary = " ".join(f"{_text(rest.get('summary'))} {_text(error)}".split())
    fixed, unread = rest.get("fixed"), rest.get("not_read")
    return Answer(
        findings=found,
        summary=clean(summary if len(summary) <= LONGEST_SUMMARY else _sentences(summary)),
        fixed=set(re.findall(r"\bF\d+", str(fixed).upper())) if isinstance(fixed, list) else None,
        unread=tuple(filter(None, map(_path, unread))) if isinstance(unread, list) else None,
    )


def _sentences(text: str) -> str:
    """Keep as many whole sentences of a long summary as fit."""
    start = text[:LONGEST_SUMMARY]
    return start[: start.rfind(". ") + 1] or f"{start}…"


def _lists(answer: str) -> Iterator[tuple[dict[str, Any], bool]]:
    """Yield each JSON object that has `findings`, with whether it ends a line.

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
            yield value, _LINE_END.match(answer, end) is not None
        else:
            _require_no_list(answer[opening.start() : end])
    _require_no_list(answer[position:])


def _require_no_list(prose: str) -> None:
    """Refuse findings outside valid JSON, so that a broken list cannot pass for a clean review."""
    if re.search(r"""\bfindings\\?["']?\s*:\s*\[\s*\{|"findings"\s*:""", prose):
        raise Unreadable("Its JSON is broken, or has the findings within something else.")


def _finding(item: Any) -> Finding:
    given = item if isinstance(item, dict) else {}

    def first(*keys: str) -> Any:
        return next((given[key] for key in keys if given.get(key)), None)

    text = _text(first("text", "description", "message", "body"))
    title = " ".join(visible(_text(given.get("title")) or text).split())
    if not title:
        raise Unreadable("A finding has neither a title nor a text.")
    file, _, in_path = re.sub(r":(?=[\d-]+$)", "\0", _path(first("file", "path"))).partition("\0")
    # Also "12-14", "L12" or [12, 14]. With `start_line`, GitHub's form, `line` is the last.
    written = (given.get("start_line"), first("line", "lines") or in_path, given.get("end_line"))
    numbers = [int(n) for each in written for n in re.findall(r"-?\d{1,9}", _unranged(each))]
    line = numbers[0] if numbers and numbers[0] > 0 else None
    quote = _code(given.get("quote"))
    suggestion = _code(given.get("suggestion"))
    # Models also write "" for no suggestion at all.
    if suggestion is not None and not suggestion.strip():
        suggestion = "" if _ASKS_FOR_REMOVAL.search(f"{title} {text}") else None
    return Finding(
        id=_text(given.get("same_as")).upper()[:10],
        # What cannot be ranked is not waved through.
        severity=_SEVERITIES.get(_text(given.get("severity")).lower(), "major"),
        file=file,
        line=line,
        end_line=numbers[-1] if line and len(numbers) > 1 and numbers[-1] >= line else None,
        old_side=_text(given.get("side")).lower() in ("old", "left", "removed"),
        quote=tuple(quote.split("\n")) if quote and quote.strip() else (),
        suggestion=suggestion if not (line and numbers[-1] < line) else None,
        title=title[:LONGEST_TITLE],
        text=visible(text[:LONGEST_TEXT]).strip(),
    )


def _unranged(value: object) -> str:
    """Write a line or a range so that only a negative number keeps its hyphen."""
    return re.sub(r"(?<=\d)\s*-|\.0\b", " ", str(value or "")[:100])


def _path(value: object) -> str:
    return re.sub(r"[\0\r\n]", " ", _text(value)).strip("`").removeprefix("./")[:LONGEST_FILE]


def _code(value: object) -> str | None:
    """Return lines of code with their indentation, and without a fence or a final line ending."""
    if not isinstance(value, str) or len(value) > LONGEST_SUGGESTION:
        return None
    text = value.encode(errors="replace").decode().replace("\r\n", "\n")
    return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text.removesuffix("\n")


def _text(value: object) -> str:
    """Return a JSON value as text, without the half surrogate pairs that cannot be stored."""
    return value.encode(errors="replace").decode().strip() if isinstance(value, str) else ""
