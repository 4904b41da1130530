"""Makes a prompt safe to type, and finds the answer on a screen."""

import re
from collections import Counter
from collections.abc import Container, Iterable

from forgebot_agents.drivers import texts

SHORTEST_ECHO = 20
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_BORDER = re.compile(r"\s*[\u2500-\u259f][\s\u2500-\u259f]*")


def typeable(text: str, files: Container[str]) -> str:
    """Change text so that it cannot end the paste, press a key, give a command or include a file.

    The guards are visible ones, since some interfaces stop to ask about invisible characters.
    """
    text = _CONTROLS.sub("", text.replace("\r\n", "\n").replace("\r", "\n")).strip()

    def escape(mention: re.Match[str]) -> str:
        name = mention[1].rstrip(".,;:!?)")
        return f"\\{mention[0]}" if name in files or re.search(r"[/.~\"]", name) else mention[0]

    text = re.sub(r"(?<![\w\\])@(\S+)", escape, text)
    # The last space closes any list of completions, which would take the Enter.
    return f"{texts.not_a_command(text, 'Message: ')} "


def fresh_lines(screen: str, earlier: Iterable[str], typed: str) -> list[str]:
    """Return the lines that no earlier screen had, without borders and the echo of `typed`."""
    old: Counter[str] = Counter()
    for text in earlier:
        old |= Counter(line.rstrip() for line in text.splitlines() if line.strip())
    whole, typed_lines = _letters(typed), {_letters(line) for line in typed.splitlines()} - {""}
    fresh = []
    for line in map(str.rstrip, screen.splitlines()):
        letters = _letters(line)
        if old[line]:
            old[line] -= 1
        elif letters in typed_lines or (len(letters) >= SHORTEST_ECHO and letters in whole):
            continue
        elif not _BORDER.fullmatch(line):
            fresh.append(line)
    return fresh


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text)
