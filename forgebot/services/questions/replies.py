"""Reads which question a reply in a thread is meant for, and what it says. No I/O."""

import re
from collections.abc import Sequence

_MENTION = re.compile(r"\A\s*@[\w.\[\]-]+[\s,:]*")
_QUOTE = re.compile(r"\A(?:[ \t]*(?:>[^\n]*)?\r?\n)+")


def read(text: str, ids: Sequence[str], *, addressed: bool) -> tuple[str, str | None]:
    """Return the person's own words, and the question that they quote or begin with, if any."""
    words = _MENTION.sub("", text) if addressed else text
    quote = found[0] if (found := _QUOTE.match(words)) else ""
    words = words.removeprefix(quote)
    words = (_MENTION.sub("", words) if addressed and text.startswith(quote) else words).strip()
    for name in ids:
        if named := re.match(rf"(?:question )?`?{re.escape(name)}\b`?[\s,:]*", words, re.I):
            return words[named.end() :], name
    return words, next((name for name in ids if name in quote), None)
