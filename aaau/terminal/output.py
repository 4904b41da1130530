"""Decides which of a program's output reaches viewers.

Everything does, byte for byte, except for two kinds of sequence. A query would be answered once
for each viewer, so only the server's emulator sees it. A clipboard sequence reaches nobody.
"""

import re
from enum import Enum, auto

MAX_SEQUENCE_BYTES = 4 * 2**20
_TERMINATOR = b"\x1b\\"

# Terminals carry on with a sequence across these bytes, so they can disguise one.
_NOISE = rb"\x00-\x17\x19\x1c-\x1f\x7f-\xff"
_NOISE_BYTES = bytes(byte for byte in range(256) if re.match(b"[%s]" % _NOISE, bytes([byte])))

# Colours and cursor moves are most of any output, and never get past the regular expression.
_SUSPECT = rb"\x1b(?!\[[0-9;:]*+[@-bd-mrs`])"
_EIGHT_BIT = rb"\xc2[\x90\x9b\x9d\x9f]"  # DCS, CSI, OSC and APC, as UTF-8
_find_eight_bit = re.compile(_EIGHT_BIT).search
_find_seven_bit = re.compile(_SUSPECT).search
_find_either = re.compile(_SUSPECT + b"|" + _EIGHT_BIT).search
_SEVEN_BIT = {0x90: b"P", 0x9B: b"[", 0x9D: b"]", 0x9F: b"_"}

_SEQUENCE = re.compile(
    rb"""
      (?: \x1b [NOISE]*+ (?P<string>[]P_]) | \xc2 (?P<string8>[\x90\x9d\x9f]) )
      (?P<text> [^\x07\x18\x1a\x1b]*+ ) (?: (?P<terminator> \x07 | \x1b\\ ) | \x1b\Z )?
    | (?: \x1b [NOISE]*+ \[ | \xc2\x9b ) (?P<control> [NOISE\x20-\x3f]*+ (?P<final>[@-~])? )
    | \x1b (?P<escape> [NOISE\x20-\x2f]*+ (?P<last>[0-~])? )
    """.replace(b"NOISE", _NOISE),
    re.VERBOSE,
)
_STRING_END = re.compile(rb"[\x07\x18\x1a\x1b]")
_OTHER_END = re.compile(rb"[\x18\x1a\x1b0-~]")
_CONTROL_END = re.compile(rb"[\x18\x1a\x1b@-~]")

_QUERY = re.compile(
    rb"""
      Z \Z                                   # identify
    | \[ [>=]? [0-9;]* c                     # device attributes
    | \[ \?? [0-9;]* n                       # status, cursor position, colour scheme
    | \[ [0-9;?]* (?: \$[puw] | \*y | "v | &u | '\| | \#[|R] )  # modes, state, checksums
    | \[ > [0-9;]* q | \[ [0-9;]* x          # version, parameters
    | \[ \? [0-9;]* [gmuS]                   # keyboard and graphics abilities
    | \[ 0* (?: 1[1345689] | 2[01] ) (?: ;[0-9;]* )? t   # sizes and titles
    | \] 0* (?: [45] | 1[0-9] | 2[12] | 50 ) ; (?: .*[;=] )? \?   # colours, pointer, font
    | \] 0* 99 ; [^;]* p= (?: \? | alive ) | \] 0* 1337 ; (?: Report | Request )
    | P [0-9;]* [$+] [qQ]                    # settings and capabilities
    | _                                      # kitty graphics and the like, which all answer
    """,
    re.VERBOSE,
)
# Switching one of these modes on makes a terminal report at once.
_REPORTING_MODES = (b"2033", b"2048")
_SET_MODES = re.compile(rb"\[\?([0-9;]+)h")
_CLIPBOARD = re.compile(rb"\]0*(?:52;|5522;|1337;(?:Copy|EndCopy))")
_CLIPBOARD_WRITE = re.compile(rb"\]0*52;[a-z0-9]*;[A-Za-z0-9+/=]*\Z")
# These carry any other sequence through tmux or screen, or hide one from this filter.
_PASSTHROUGH = re.compile(rb"P(?:tmux;|\Z)")
_NESTED = re.compile(rb"\xc2\x9d")


class _Action(Enum):
    """What to do with an escape sequence: pass it on, give it only to the emulator, or drop it."""

    SHOW = auto()
    ANSWER = auto()
    DROP = auto()


class OutputFilter:
    """Takes queries and clipboard sequences out of a program's output.

    The result does not depend on where the stream is cut.
    """

    def __init__(self, *, allow_clipboard: bool = False) -> None:
        self._allow_clipboard = allow_clipboard
        self._held = bytearray()
        self._awaited: re.Pattern[bytes] | None = None
        self._released = 0
        self._unfinished = False

    def feed(self, data: bytes) -> tuple[bytes, bytes]:
        """Return the output for viewers and that for the emulator.

        They are one object unless there is a query.
        """
        if self._held:
            waiting = self._awaited and not self._awaited.search(data)
            if waiting and len(self._held) + len(data) <= MAX_SEQUENCE_BYTES:
                self._held += data
                return b"", b""
            data = bytes(self._held) + data
            self._held.clear()
        elif not (self._unfinished or 0x1B in data or 0xC2 in data):
            return data, data  # Such as the echo of a key, which somebody is waiting for.
        return self._scan(data, last=False)

    @property
    def holds_one_byte(self) -> bool:
        return len(self._held) == 1 and not self._released

    def release(self) -> bytes:
        """Let go of a lone byte that may or may not begin a sequence, such as an echoed Esc."""
        if not self.holds_one_byte:
            return b""
        self._released = 1
        return bytes(self._held)

    def finish(self) -> bytes:
        """Return what was held back, when the output has ended."""
        data = bytes(self._held)
        self._held.clear()
        return self._scan(data, last=True)[0]

    def _scan(self, data: bytes, *, last: bool) -> tuple[bytes, bytes]:
        find = _find_either if b"\xc2" in data and _find_eight_bit(data) else _find_seven_bit
        shown: list[bytes] = []
        emulated: list[bytes] = []
        asked = False
        copied, self._released = self._released, 0
        position, end = 0, len(data)
        # Where the output so far stops in mid-sequence, if it does.
        open_at = 0 if self._unfinished or copied else -1
        self._awaited = None

        while suspect := find(data, position):
            match = _SEQUENCE.match(data, suspect.start())
            assert match
            start, position = match.span()
            complete = match.lastgroup == "terminator" or match["final"] or match["last"]
            oversized = position - start > MAX_SEQUENCE_BYTES
            if not (complete or last or oversized) and position == len(data):
                end, self._awaited = start, _awaited(match)
                break
            meaning = _normalise(match)
            action = _Action.DROP if oversized else self._classify(match[0], meaning)
            if action is _Action.SHOW:
                open_at = -1 if complete else position
                continue
            # Removing a sequence must not join its neighbours into a new one.
            joins = start == open_at or data[start - 1 : start] == b"\xc2"
            before = data[copied:start] + (_TERMINATOR if joins else b"")
            shown.append(before)
            emulated.append(before)
            copied = position
            if action is _Action.ANSWER and complete:
                asked = True
                shown.append(_other_modes(meaning))
                emulated.append(b"\x1b" + meaning + (match["terminator"] or b""))
        else:
            if data.endswith(b"\xc2") and not last and position < end:
                end -= 1

        self._held += data[end:]
        self._released = max(0, copied - end)
        self._unfinished = end == open_at or data[end - 1 : end] == b"\xc2"
        rest = data[copied:end]
        output = b"".join([*shown, rest]) if shown else rest
        return output, b"".join([*emulated, rest]) if asked else output

    def _classify(self, raw: bytes, meaning: bytes) -> _Action:
        is_string = meaning.startswith((b"]", b"P", b"_"))
        if _NESTED.search(raw, 1) or (b"\x9d" in raw and not is_string):
            return _Action.DROP
        if is_string and b"\x9d" in raw[2 : raw.find(meaning[:1])] and raw[0] == 0x1B:
            return _Action.DROP
        if _CLIPBOARD.match(meaning):
            allowed = self._allow_clipboard and _CLIPBOARD_WRITE.match(meaning)
            return _Action.SHOW if allowed else _Action.DROP
        if _PASSTHROUGH.match(meaning):
            return _Action.DROP
        if _QUERY.match(meaning) or any(mode in _REPORTING_MODES for mode in _modes(meaning)):
            return _Action.ANSWER
        return _Action.SHOW


def _normalise(match: re.Match[bytes]) -> bytes:
    """Return a sequence as a terminal reads it, without its Esc, terminator or ignored bytes."""
    if match["text"] is not None:
        text = (match["string"] or _SEVEN_BIT[match["string8"][0]]) + match["text"]
    elif match["control"] is not None:
        text = b"[" + match["control"]
    else:
        text = match["escape"]
    return text.translate(None, _NOISE_BYTES)


def _awaited(match: re.Match[bytes]) -> re.Pattern[bytes] | None:
    """Return a pattern for what could end a held sequence, which need not be read until then."""
    if match["text"] is not None:
        return None if match[0].endswith(b"\x1b") else _STRING_END
    return _OTHER_END if match["control"] is None else _CONTROL_END


def _modes(meaning: bytes) -> list[bytes]:
    match = _SET_MODES.match(meaning)
    return [mode.lstrip(b"0") for mode in match[1].split(b";")] if match else []


def _other_modes(meaning: bytes) -> bytes:
    """Return a sequence that sets the same modes, less those that make a terminal report."""
    modes = [mode for mode in _modes(meaning) if mode not in _REPORTING_MODES]
    return b"\x1b[?%sh" % b";".join(modes) if modes else b""
