"""Parses lengths of time as people type them: `45s`, `1h30m`, `2 days`."""

import re

DAY = 86_400
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY}
_UNIT = r"s|m|h|d|w|(?:sec|second|min|minute|hour|day|week)s?"
_PART = rf"([0-9]{{1,9}}(?:\.[0-9]{{1,9}})?) ?({_UNIT})(?![a-z]) ?"


def seconds(text: str) -> float | None:
    """Return the length in seconds, or None if the text is not one."""
    if not re.fullmatch(f"(?:{_PART})+", text := text.strip().lower()):
        return None
    return sum(float(amount) * _UNITS[unit[0]] for amount, unit in re.findall(_PART, text))
