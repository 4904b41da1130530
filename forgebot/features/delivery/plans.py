"""A plan's text, and the digest that an approval binds to. No I/O."""

import hashlib
import re

from forgebot.intake.cleaning import clean

LONGEST, MOST_LINES = 15_000, 1000
_PARTS = {"intent": "intent", "plan": "plan", "stop-loss": r"stop\W?loss"}


def tidy(text: str) -> str:
    """An editor that only saves the file anew does not change the plan."""
    return "\n".join(line.rstrip() for line in text.strip().splitlines()) + "\n"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def flaw(text: str) -> str | None:
    """A person must be shown all that they approve."""
    if len(text) > LONGEST or text.count("\n") > MOST_LINES:
        return f"It is longer than {LONGEST:,} characters or {MOST_LINES:,} lines."
    if tidy(clean(text)) != text:
        return "It has text that a page would not show, such as an HTML comment."
    missing = [name for name, word in _PARTS.items() if not re.search(word, text, re.IGNORECASE)]
    return f"It has no {' and no '.join(missing)}." if missing else None
