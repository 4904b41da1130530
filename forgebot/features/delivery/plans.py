"""Checks a plan's text, and makes the digest that an approval binds to. No I/O."""

import hashlib
import re
from dataclasses import dataclass

from forgebot.intake.cleaning import clean

LONGEST, MOST_LINES = 15_000, 1000
_PARTS = {"intent": "intent", "plan": "plan", "stop-loss": r"stop\W?loss"}


@dataclass(frozen=True)
class CheckedPlan:
    """A plan's tidied text, and the reason why it cannot be put to a person, if there is one."""

    text: str
    flaw: str | None


def check(text: str, *, is_answer: bool = False) -> CheckedPlan:
    """Tidy a plan and look for a flaw. An agent's answer first loses its hidden text.

    This parses Markdown, which is too slow for a transaction or the event loop.
    """
    text = tidy(clean(text) if is_answer else text)
    return CheckedPlan(text, _flaw(text))


def tidy(text: str) -> str:
    """Normalise line ends and trailing space, so that only saving the file changes no plan."""
    return "\n".join(line.rstrip() for line in text.strip().splitlines()) + "\n"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _flaw(text: str) -> str | None:
    """Say why a plan cannot be put to a person, who must be shown all that they approve."""
    if len(text) > LONGEST or text.count("\n") > MOST_LINES:
        return f"It is longer than {LONGEST:,} characters or {MOST_LINES:,} lines."
    if tidy(clean(text)) != text:
        return "It has text that a page would not show, such as an HTML comment."
    missing = [name for name, word in _PARTS.items() if not re.search(word, text, re.IGNORECASE)]
    return f"It has no {' and no '.join(missing)}." if missing else None
