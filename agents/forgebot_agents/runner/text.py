"""Makes other people's text safe and small enough to show."""

import re
import unicodedata

# Whole sequences go for the sake of tidiness. Safety rests on removing every control character.
SEQUENCES = re.compile(
    r"\x1b(\[[0-?]{0,64}[ -/]{0,8}[@-~]|\][^\x07\x1b\n]{0,2048}(\x07|\x1b\\)|\(B)"
)
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Remove everything that a terminal would act on, except newlines and tabs."""
    text = SEQUENCES.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return CONTROLS.sub("", text)


def shorten(text: str, limit: int) -> str:
    """Cut a text to `limit` characters by dropping its middle.

    The start says what it is, and the end how it went.
    """
    if len(text) <= limit:
        return text
    gap = " […] "
    tail = (limit - len(gap)) // 2
    return text[: limit - len(gap) - tail] + gap + text[len(text) - tail :]


def width(text: str) -> int:
    """Return the number of terminal columns that a text takes."""
    return sum(
        0 if unicodedata.combining(char) else 2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
    )


def duration(seconds: float) -> str:
    """Format seconds for people, such as `2 min 5 s`."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s".removesuffix(" 0 s") if minutes else f"{round(seconds, 1):g} s"
