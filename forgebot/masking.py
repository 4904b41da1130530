"""Keeps secrets out of whatever goes to a forge or an agent, and colour codes out of comments."""

import re
from collections.abc import Iterable

MASK = "***"
SHORTEST_SECRET = 4
"""Masking anything shorter would garble ordinary text and hide nothing."""
_RUN_TOKEN = re.compile(r"forgebot_(?:agent|runner)_[\w.-]{1,80}_[0-9a-f]{64}")
_ANSWER_LINK = re.compile(r"fbq[0-9a-z]{8}[0-9a-f]{41}")
_ROOM_SECRET = re.compile(r"forgebot_(?:room|member)_[0-9a-f]{48}")
_TERMINAL_CODES = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]{0,64}[ -/]{0,8}[@-~]"  # colours and cursor movements
    r"|\x1b\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)"  # titles and links
    r"|\x1b[()][0-B]|[\x00-\x08\x0e-\x1f\x7f\x9b]"
)


def without_colour(text: str) -> str:
    """Remove a terminal's escape sequences, and control characters other than white space."""
    return _TERMINAL_CODES.sub("", text)


def mask(text: str, secrets: Iterable[str]) -> str:
    """Replace the given secrets, and anything shaped like one of our tokens, with asterisks."""
    kinds = (_RUN_TOKEN, _ANSWER_LINK, _ROOM_SECRET)
    spans = [found.span() for kind in kinds for found in kind.finditer(text)]
    for secret in secrets:
        start = text.find(secret) if len(secret) >= SHORTEST_SECRET else -1
        while start >= 0:
            spans.append((start, start + len(secret)))
            start = text.find(secret, start + 1)
    # Secrets may overlap, and replacing one first would leave the rest of another in sight.
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join(pieces) + text[position:]
