"""Edits the line that a person types. A terminal's own editor would cut it at 4095 bytes."""

import codecs
import re
from collections.abc import Iterator
from enum import Enum, auto

from forgebot_agents.runner.text import plain, width
from forgebot_agents.wire import MAX_ANSWER_CHARACTERS

MAX_CHARACTERS = MAX_ANSWER_CHARACTERS
PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"
KEY = re.compile(
    r"[^\x00-\x1f\x7f]+"
    r"|\x1b(\[[0-?]{0,32}[ -/]{0,4}[@-~]|O[A-Z]|[\]P][^\x07\x1b\r]{0,256}(\x07|\x1b\\)|\r)"
    r"|.",
    re.DOTALL,
)
UNFINISHED_KEY = re.compile(r"\x1b(\[[0-?]{0,32}[ -/]{0,4}|O)?\Z")
LEFT, RIGHT = ("\x1b[D", "\x1bOD", "\x02"), ("\x1b[C", "\x1bOC", "\x06")
HOME, END = ("\x1b[H", "\x1bOH", "\x1b[1~", "\x01"), ("\x1b[F", "\x1bOF", "\x1b[4~", "\x05")


class Signal(Enum):
    """Input that yields no line: Ctrl-C, or a line over the limit."""

    INTERRUPT = auto()
    TOO_LONG = auto()


class Editor:
    """A line editor that takes raw terminal input, with the usual cursor and deletion keys."""

    def __init__(self) -> None:
        self.before = self.after = ""
        """The line, on either side of the cursor."""
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unread = ""
        self._pasting = self._overflowed = False

    def feed(self, data: bytes) -> Iterator[str | Signal]:
        """Take raw input, and yield each line as it is entered."""
        self._unread += self._decoder.decode(data)
        while self._unread:
            if self._pasting:
                if not self._paste():
                    return
            elif UNFINISHED_KEY.match(self._unread) or not (key := KEY.match(self._unread)):
                return
            else:
                self._unread = self._unread[key.end() :]
                yield from self._press(key[0])

    def _paste(self) -> bool:
        """Insert pasted text, and tell whether the paste has ended."""
        # Ctrl-C gets a person out of a paste whose end was lost with their connection.
        if end := re.search(f"{re.escape(PASTE_END)}|\x03", self._unread):
            self._insert(self._unread[: end.start()])
            self._unread, self._pasting = self._unread[end.end() :], False
            return True
        self._insert(self._unread[: -len(PASTE_END)])
        self._unread = self._unread[-len(PASTE_END) :]
        return False

    def _press(self, key: str) -> Iterator[str | Signal]:
        line = self.before + self.after if key[0] < " " else ""
        if key in ("\r", "\n", "\x03"):
            overflowed, self._overflowed = self._overflowed, False
            self.before = self.after = ""
            if key == "\x03":
                yield Signal.INTERRUPT
            else:
                yield Signal.TOO_LONG if overflowed else plain(line).strip()
        elif key == PASTE_START:
            self._pasting = True
        elif key in ("\x7f", "\x08"):
            self.before = self.before[:-1]
        elif key in ("\x1b[3~", "\x04"):
            self.after = self.after[1:]
        elif key == "\x15":
            self.before = ""
        elif key == "\x0b":
            self.after = ""
        elif key == "\x17":
            self.before = self.before[: self.before.rstrip().rfind(" ") + 1]
        elif key in (*LEFT, *RIGHT, *HOME, *END):
            step = max(0, len(self.before) + (1 if key in RIGHT else -1))
            cursor = 0 if key in HOME else len(line) if key in END else step
            self.before, self.after = line[:cursor], line[cursor:]
        elif key == "\x1b\r":
            self._insert("\n")
        elif key == "\t" or key[0] >= " ":
            self._insert(key)

    def _insert(self, text: str) -> None:
        if len(self.before) + len(self.after) + len(text) > MAX_CHARACTERS:
            self._overflowed = True
        else:
            self.before += text


def window(before: str, after: str, columns: int) -> tuple[str, str]:
    """Return the text on either side of the cursor that fits into one row."""
    before, after = (
        plain(side).replace("\n", "↵").replace("\t", " ")
        for side in (before[-columns:], after[:columns])
    )
    while before and width(before) > columns - min(width(after), columns // 4):
        before = before[1:]
    while after and width(before + after) > columns:
        after = after[:-1]
    return before, after
