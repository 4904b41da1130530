"""Cuts Markdown to a comment's length, without leaving a code block open."""

from markdown_it import MarkdownIt
from markdown_it.token import Token

LONGEST_FENCE = 90
"""A longer fence is not repeated, since it would take the room of the text."""
ROOM_FOR_FENCES = 4 * (LONGEST_FENCE + 2)
NEARBY = 500
"""How far a cut moves to fall between two lines."""

_BLOCKS = MarkdownIt("commonmark").disable("inline")


def shortened(text: str, limit: int, where: str = "") -> str:
    """Fit text into `limit` characters by dropping its middle, and close an open code block.

    The end is kept because an answer's conclusion is there. `where` names a place that has more of
    the text, if there is one. A long text takes a while to parse, so call this in a thread.
    """
    if len(text) <= limit:
        return closed(text)
    more = f" More of it is in {where}." if where else ""
    note = "*{:,} of {:,} characters are left out here.{}*"
    room = limit - len(note.format(len(text), len(text), more)) - ROOM_FOR_FENCES
    end, start = room - room // 3, len(text) - room // 3
    end = max(text.rfind("\n", max(0, end - NEARBY), end), 0) or end
    start = text.find("\n", start, min(start + NEARBY, len(text) - 1)) + 1 or start
    parts = [
        closed(text[:end]),
        note.format(start - end, len(text), more),
        closed(_fence_around(text, start) + text[start:]),
    ]
    return "\n\n".join(parts)


def closed(text: str) -> str:
    """Close a code block that would swallow whatever is written after the text."""
    probe = f"{text}\n\nend"
    fences = _fences(probe)
    if fences and fences[-1].map and fences[-1].map[1] > _line_number(probe, len(probe)):
        return f"{text}\n{fences[-1].markup[:LONGEST_FENCE]}"
    return text


def _fence_around(text: str, position: int) -> str:
    """Return the line that opens a code block again, if this position is inside one."""
    line = _line_number(text, position)
    for fence in _fences(text):
        if fence.map and fence.map[0] < line < fence.map[1]:
            return f"{fence.markup}{fence.info}"[:LONGEST_FENCE] + "\n"
    return ""


def _fences(text: str) -> list[Token]:
    if "```" not in text and "~~~" not in text:
        return []
    return [token for token in _BLOCKS.parse(text) if token.type == "fence"]


def _line_number(text: str, position: int) -> int:
    before = text[:position]
    return before.count("\n") + before.count("\r") - before.count("\r\n")
