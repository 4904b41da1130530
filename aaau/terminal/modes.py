"""The modes that a program may leave switched on in a person's terminal."""

OFF_BY_DEFAULT = (1, 5, 9, 45, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016, 2004, 2031)
ON_BY_DEFAULT = (7, 25)
ANSI_OFF_BY_DEFAULT = (4, 20)

_PLAIN_KEYBOARD = b"\x1b[<99u"  # Each screen has its own stack of kitty keyboard modes.

RESET = b"".join(
    [
        b"\x1b[?2026l",
        _PLAIN_KEYBOARD,
        # Leaving an alternate screen that is not in use would move the cursor, so enter it first.
        b"\x1b[?1049h\x1b[?1049l",
        _PLAIN_KEYBOARD,
        b"\x1b7\x1b[r\x1b8",
        *(b"\x1b[?%dl" % mode for mode in OFF_BY_DEFAULT),
        *(b"\x1b[?%dh" % mode for mode in ON_BY_DEFAULT),
        *(b"\x1b[%dl" % mode for mode in ANSI_OFF_BY_DEFAULT),
        b"\x1b>\x1b[>4;0m\x1b[0 q\x1b(B\x0f\x1b]8;;\x1b\\\x1b[0m",
    ]
)
