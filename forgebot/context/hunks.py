"""Cuts an inline comment's hunk out of a file's diff, where the forge keeps none with it."""

import re

from forgebot.forges.code import end_of_hunk
from forgebot.forges.model import Line

_HEADER = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})")


def leading_up_to(patch: str, line: Line) -> str:
    """Return the lines of the diff that end at this line, or "" if the diff does not show it."""
    other_side = "+" if line.old_side else "-"
    hunk: list[str] = []
    number = 0
    for text in patch.removesuffix("\n").split("\n"):
        if header := _HEADER.match(text):
            hunk, number = [text], int(header[1 if line.old_side else 2]) - 1
        elif hunk:
            hunk.append(text)
            if not text.startswith((other_side, "\\")):
                number += 1
                if number == line.number:
                    return end_of_hunk("\n".join(hunk))
    return ""
