"""Makes a notification safe for a chat, and short enough for it. No I/O."""

import re

_BREAK = "\u200b"
# Every service's mention begins with one of these, or with an entity that stands for one:
# @everyone, @all, @room, <!channel>, <@&role>, <at user_id="all">, <users/all>.
_MENTION = re.compile(r"[@<]|&(?=#|\w+;)")
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CUT = "…"
_MARGIN = 40
"""Bytes kept free for what Apprise puts between a title and its text."""


def defuse(text: str) -> str:
    """Break every chat mention in a text with an invisible space, and drop control characters."""
    return _MENTION.sub(rf"\g<0>{_BREAK}", _CONTROLS.sub("", text))


def compose(title: str, text: str, foot: str, room: int) -> tuple[str, str]:
    """Build a title and a body of `room` bytes in all. `foot` is our own, and is never cut."""
    room -= len(foot.encode()) + _MARGIN
    title = _fit(defuse(title), min(room // 2, 250))
    body = "\n\n".join(filter(None, [_fit(defuse(text), room - len(title.encode())), foot]))
    # Apprise sends nothing that has no body.
    return (title, body) if body else ("", title)


def _fit(text: str, room: int) -> str:
    """Shorten a text to `room` bytes, which is how the strictest services count."""
    if len(encoded := text.encode()) <= room:
        return text
    kept = encoded[: max(room - len(_CUT.encode()), 0)].decode(errors="ignore")
    return kept and kept + _CUT
