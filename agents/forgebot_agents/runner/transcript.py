"""Formats what a person who watches the run reads."""

import codecs
import textwrap
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from forgebot_agents.masking import MaskedStream, Secrets
from forgebot_agents.runner.text import plain, shorten

MAX_LINE_CHARACTERS = 2000
LAST_LINES = 40


class Style(NamedTuple):
    """How one kind of transcript item looks: its margins, colour and length."""

    first: str
    rest: str
    colour: str
    lines: int
    """The most that are shown of one item."""


# Every line has a margin, so that an agent's text cannot pass for the runner's.
STYLES = {
    "heading": Style("── ", "   ", "1;35", 4),
    "step": Style("· ", "  ", "2", 40),
    "prompt": Style("┃ ", "┃ ", "36", 30),
    "text": Style("  ", "  ", "0", 200),
    "thought": Style("  ~ ", "    ", "2;3", 6),
    "tool": Style("  ▸ ", "    ", "1;34", 8),
    "result": Style("    │ ", "    │ ", "2", 10),
    "notice": Style("  ! ", "    ", "33", 12),
    "good": Style("✓ ", "  ", "1;32", 4),
    "bad": Style("✗ ", "  ", "1;31", 40),
    "help": Style("? ", "  ", "33", 40),
}


PROSE = ("prompt", "text", "thought")
NARROWEST = 40


def render(kind: str, text: str, columns: int = 80) -> str:
    """Format one item for the terminal. `text` must be free of control characters."""
    style = STYLES[kind]
    lines = text.strip("\n").rstrip().split("\n", 100_000)
    if len(lines) > style.lines:
        tail = style.lines // 3
        head = style.lines - tail - 1
        lines[head:-tail] = [f"… {len(lines) - head - tail} more lines"]
    lines = [shorten(line, MAX_LINE_CHARACTERS) for line in lines]
    if kind in PROSE:
        room = max(NARROWEST, columns) - len(style.first)
        lines = [row for line in lines for row in _wrapped(line, room)]
    margins = [style.first] + [style.rest] * (len(lines) - 1)
    return "".join(
        f"\x1b[{style.colour}m{margin}{line}\x1b[0m\r\n"
        for margin, line in zip(margins, lines, strict=True)
    )


def _wrapped(line: str, room: int) -> list[str]:
    if len(line) <= room:
        return [line]
    # URLs and paths stay in one piece, to be copied.
    return textwrap.wrap(line, room, break_long_words=False, break_on_hyphens=False) or [""]


class Transcript:
    """Writes items to the console, with secrets masked and control characters removed.

    `keep` also gets each item's kind and whole text, for the run's page.
    """

    def __init__(
        self,
        secrets: Secrets,
        write: Callable[[str], None],
        columns: Callable[[], int],
        keep: Callable[[str, str], None] = lambda kind, text: None,
    ) -> None:
        self.secrets = secrets
        self._write, self._columns, self._keep = write, columns, keep

    def clean(self, text: str) -> str:
        """Mask secrets and remove control characters."""
        # Twice, since removing a colour code can join the halves of a secret.
        masked = self.secrets.mask(text)
        cleaned = plain(masked)
        return cleaned if cleaned == masked else self.secrets.mask(cleaned)

    def show(self, kind: str, text: str) -> None:
        """Show an item of one of the kinds in `STYLES`."""
        self.show_clean(kind, self.clean(text))

    def show_clean(self, kind: str, cleaned: str) -> None:
        """Show an item that has already been through `clean`. An edit is only for the page."""
        self._keep(kind, cleaned)
        if kind != "edit":
            self._write(render(kind, cleaned, self._columns()))

    def show_output(self, cleaned: list[str]) -> None:
        """Show every one of a program's lines, which have been through `clean`."""
        self._keep("output", "\n".join(cleaned))
        style = STYLES["result"]
        start, end = f"\x1b[{style.colour}m{style.first}", "\x1b[0m\r\n"
        self._write(start + (end + start).join(map(str.rstrip, cleaned)) + end)

    def say(self, text: str) -> None:
        """Show a step of the runner's own."""
        self.show("step", text)

    def heading(self, text: str) -> None:
        self._keep("heading", text := self.clean(text))
        timed = f"{text} · {time.strftime('%H:%M:%S')}"
        self._write("\r\n" + render("heading", timed, self._columns()))


class OutputRelay:
    """Shows a program's output line by line, and remembers its last lines."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._masked = MaskedStream(transcript.secrets)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._partial = ""
        self._last: deque[str] = deque(maxlen=LAST_LINES)

    def feed(self, data: bytes, *, final: bool = False) -> None:
        text = self._decoder.decode(self._masked.feed(data, final=final), final)
        *lines, self._partial = (self._partial + text).split("\n")
        if self._partial and (final or len(self._partial) > MAX_LINE_CHARACTERS):
            lines.append(self._partial)
            self._partial = ""
        if lines:
            # Of a progress bar, only the last state. All are cleaned at once, for a flood's sake.
            text = "\n".join([line.rstrip("\r").rpartition("\r")[2] for line in lines])
            cleaned = self._transcript.clean(text).split("\n")
            shown = [shorten(line, MAX_LINE_CHARACTERS) for line in cleaned]
            self._last.extend(shown)
            self._transcript.show_output(shown)

    def close(self) -> str:
        """Show any unfinished line, and return the last lines."""
        self.feed(b"", final=True)
        return "\n".join(self._last).strip()
