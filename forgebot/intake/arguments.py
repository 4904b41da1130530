"""Finds the words that follow a mention or a `/command` in a stored message."""

import re

_MENTION = r"[@＠][\w.:\[\]-]{1,200}[\s:,：，*_]*"


def argument(text: str, word: str) -> str:
    """Return the text that follows a command, leaving quoted lines out."""
    return _after(rf"{_MENTION}/{word}\b[*_]*[\s:,：，]*", text)


def after_mention(text: str) -> str:
    return _after(_MENTION, text)


def _after(pattern: str, text: str) -> str:
    own = re.sub(r"^[ \t]*>.*$", "", text, flags=re.MULTILINE)
    return [*re.split(pattern, own, maxsplit=1, flags=re.IGNORECASE), ""][1].strip()
