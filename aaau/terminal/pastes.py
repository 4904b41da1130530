"""Holds a bracketed paste back until it is complete, so that a program never gets half of one.

Half a paste would leave the program taking everybody's keys for pasted text.
"""

MAX_PASTE_BYTES = 16 * 2**20
PASTE_START, PASTE_END = b"\x1b[200~", b"\x1b[201~"
# Ctrl-C, also as the kitty and xterm keyboard protocols spell it.
CTRL_C = (b"\x03", b"\x1b[99;5u", b"\x1b[27;5;99~")


class PasteBuffer:
    """Collects the pastes in one viewer's input. All other input passes at once."""

    def __init__(self) -> None:
        self._paste: bytearray | None = None
        self._tail = b""
        """The last bytes of the input, in which a marker may have begun."""
        self._too_long = False

    @property
    def is_open(self) -> bool:
        return self._paste is not None

    def feed(self, data: bytes) -> tuple[bytes, bool]:
        """Return the input that may go to the program, and whether a paste was too long to keep.

        Ctrl-C on its own discards a paste whose end never came.
        """
        if self.is_open and data in CTRL_C:
            self._paste, self._tail, self._too_long = None, b"", False
            return b"", False
        text, position = self._tail + data, len(self._tail)
        self._tail = text[1 - len(PASTE_START) :]
        passed, dropped = bytearray(), False
        while position < len(text):
            marker = PASTE_END if self.is_open else PASTE_START
            found = text.find(marker, max(0, position + 1 - len(marker)))
            if self._paste is None:
                # Esc is also a key and cannot wait, so a marker's first bytes may have passed.
                stop = len(text) if found < 0 else max(found, position)
                passed += text[position:stop]
                self._paste = None if found < 0 else bytearray()
            else:
                stop = len(text) if found < 0 else found + len(PASTE_END)
                self._too_long |= len(self._paste) + stop - position > MAX_PASTE_BYTES
                if not self._too_long:
                    self._paste += text[position:stop]
                if found >= 0:
                    passed += b"" if self._too_long else self._paste
                    dropped |= self._too_long
                    self._paste, self._too_long = None, False
            position = stop
        return bytes(passed), dropped
