"""Removes what a reader of a comment does not see, so that it cannot give an agent orders."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

from forgebot.intake import nesting

_PASSES = 8
_blocks = nesting.parser().disable("inline")

# Controls, zero-width and direction marks, and tag characters. The joiners stay: scripts need them.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u00ad\u200b\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff"
    "\ud800-\udfff\U000e0000-\U000e007f\U000e0100-\U000e01ef]"
)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_INLINE_MARK = re.compile(r"\\.|`+|<!--")
_IMAGE_TEXT = re.compile(r"!\[[^\[\]]++\](?=[(\[])")
_LINK_TITLE = re.compile(r"""(\]\([^\s()\[\]]*+)\s++(?:"[^"]{0,5000}+"|'[^']{0,5000}+')\s*+\)""")
_ATTRIBUTE = re.compile(
    r"""\s(?:alt|title|aria-[\w-]++|data-[\w-]++)\s*+=\s*+(?:"[^"]*+"|'[^']*+')""", re.IGNORECASE
)
_TAG = re.compile(r"<[a-zA-Z][^<>]*+>")
_HIDING = re.compile(r"<!--|!\[|\][(:]|(?i:\s(?:(?:alt|title)\s*+=|aria-|data-))")
_LABEL = re.compile(r"\[([^\[\]]++)\]")


def visible(text: str) -> str:
    """Remove invisible characters, and turn every line ending into a newline."""
    return _INVISIBLE.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def clean(text: str) -> str:
    """Remove hidden text, such as HTML comments and image descriptions, from Markdown.

    Code is visible, so it stays as it is. Cleaning twice equals cleaning once.
    """
    text = visible(text)
    for _ in range(_PASSES):
        # Taking a piece out can join its neighbours into a new one.
        if (cleaned := _once(text)) == text:
            return text
        text = cleaned
    return exposed(text)


def may_hide(text: str) -> bool:
    """Tell whether a text has markup that could hide something. Only such a text is parsed."""
    return _HIDING.search(text) is not None


def exposed(text: str) -> str:
    """Make all that a text hides visible without parsing it, at the cost of its links and tags."""
    return visible(text).translate({ord("<"): "‹", ord("["): "［"})


def _once(text: str) -> str:
    if not may_hide(text):
        return text
    lines = [f"{line}\n" for line in text.split("\n")]
    env: dict[str, Any] = {}
    spans = [(t.map, t.type) for t in _blocks.parse(text, env) if t.map and t.content]
    spans += [(span, "unused") for span in _unused_definitions(text, env)]
    for (start, end), kind in spans:
        if cleaner := _CLEANERS.get(kind):
            lines[start:end] = [cleaner("".join(lines[start:end])), *[""] * (end - start - 1)]
    cleaned = "".join(lines).removesuffix("\n")
    return text if cleaned == text else cleaned.rstrip()


def _unused_definitions(text: str, env: dict[str, Any]) -> Iterator[list[int]]:
    """Yield the line ranges of link definitions that show nowhere, such as `[//]: # (note)`."""
    uses = Counter(" ".join(label.split()).lower().upper() for label in _LABEL.findall(text))
    for label, definition in env.get("references", {}).items():
        if uses[label] < 2 or definition["href"] in ("", "#"):
            yield definition["map"]
    yield from (duplicate["map"] for duplicate in env.get("duplicate_refs", ()))


def _clean_html(text: str) -> str:
    return _clean_tags(_COMMENT.sub("", text))


def _clean_tags(text: str) -> str:
    return _TAG.sub(lambda tag: _ATTRIBUTE.sub("", tag[0]), text)


def _clean_prose(text: str) -> str:
    return _LINK_TITLE.sub(r"\1)", _IMAGE_TEXT.sub("![]", _clean_tags(text)))


def _clean_inline(text: str) -> str:
    """Clean a paragraph. Whichever opens first, a code span or a comment, holds what follows."""
    fences: dict[int, deque[int]] = defaultdict(deque)
    for run in re.finditer("`+", text):
        fences[len(run[0])].append(run.end())
    pieces, kept, position = [], 0, 0
    last_comment_end = text.rfind("-->")
    while mark := _INLINE_MARK.search(text, position):
        position = mark.end()
        if mark[0] == "<!--" and last_comment_end >= mark.start() + 2:
            pieces.append(_clean_prose(text[kept : mark.start()]))
            kept = position = text.index("-->", mark.start() + 2) + 3
        elif mark[0][0] == "`":
            closers = fences[len(mark[0])]
            while closers and closers[0] <= position:
                closers.popleft()
            if closers:
                position = closers[0]
                pieces += [_clean_prose(text[kept : mark.start()]), text[mark.start() : position]]
                kept = position
    return "".join(pieces) + _clean_prose(text[kept:])


_CLEANERS: dict[str, Callable[[str], str]] = {
    "inline": _clean_inline,
    "html_block": _clean_html,
    nesting.TOO_DEEP: lambda text: _clean_prose(_COMMENT.sub("", text)),
    "unused": lambda _: "",
}
