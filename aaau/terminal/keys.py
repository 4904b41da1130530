"""Reads what viewers send: the detach key, and whether anybody really typed."""

import re

_ESC, _CTRL_BRACKET = 0x1B, 0x1D
# Ctrl-], also as the kitty and xterm keyboard protocols spell it, with or without lock keys.
_PREFIX = re.compile(rb"\x1d|\x1b\[93(?::\d*)*;(?:5|69|133|197)(?::[12])?u|\x1b\[27;5;93~")
_DETACH = re.compile(rb"d|\x1b\[100(?::\d*)*(?:;(?:1|65|129|193)?(?::1)?(?:;100)?)?u")
_PASSIVE = re.compile(
    rb"""(?: \x1b\[ (?:
          [IO]                          # focus
        | <35;\d+;\d+M | MC..           # the mouse moving with no button down
        | \?997;\dn                     # a new colour scheme
        | [\d:]+;\d+:3[u~A-S]           # a key coming up
        | 574[45]\d(?:;[\d:]+)?u        # a modifier on its own
    ) )+""",
    re.VERBOSE | re.DOTALL,
)
_UNFINISHED = re.compile(rb"\x1b\[[\d:;]{1,24}\Z")


def is_passive(data: bytes) -> bool:
    """Tell whether a terminal sent this without a key being pressed, as it does a focus report."""
    return _ESC in data and _PASSIVE.fullmatch(data) is not None


class DetachKey:
    """Finds the detach key, Ctrl-] then d, in a viewer's input.

    Ctrl-] twice sends one, and before any other key it is sent too.
    """

    def __init__(self) -> None:
        self._prefix = b""
        self._held = b""

    def feed(self, data: bytes) -> tuple[bytes, bool]:
        """Return the input for the program, and whether the viewer asked to detach."""
        if not (self._prefix or _ESC in data or _CTRL_BRACKET in data):
            return data, False
        data, self._held = self._held + data, b""
        passed: list[bytes] = []
        position = 0
        while position < len(data):
            if not self._prefix:
                if not (prefix := _PREFIX.search(data, position)):
                    passed.append(data[position:])
                    break
                passed.append(data[position : prefix.start()])
                self._prefix, position = prefix[0], prefix.end()
            elif _DETACH.match(data, position):
                return b"".join(passed), True
            elif passive := _PASSIVE.match(data, position):
                position = passive.end()
            elif _UNFINISHED.match(data, position):
                self._held = data[position:]
                break
            else:
                if again := _PREFIX.match(data, position):
                    position = again.end()
                passed.append(self._prefix)
                self._prefix = b""
        return b"".join(passed), False
