"""A plan's text, and the digest that an approval binds to. No I/O."""

import hashlib
import re

LONGEST = 15_000
_PARTS = {"intent": "intent", "plan": "plan", "stop-loss": r"stop\W?loss"}


def tidy(text: str) -> str:
    """An editor that only saves the file anew does not change the plan."""
    return "\n".join(line.rstrip() for line in text.strip().splitlines()) + "\n"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def flaw(text: str) -> str | None:
    if len(text) > LONGEST:
        return f"It is longer than {LONGEST:,} characters."
    missing = [name for name, word in _PARTS.items() if not re.search(word, text, re.IGNORECASE)]
    return f"It has no {' and no '.join(missing)}." if missing else None
