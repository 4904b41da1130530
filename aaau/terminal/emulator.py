"""The state of a session's screen: it answers queries and can be painted on another terminal."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pyghostty import Terminal, ffi, lib
from pyghostty.core import init_sized

from aaau.errors import printable
from aaau.terminal import modes
from aaau.terminal.grid import handle, read_grid
from aaau.terminal.styles import draw, text_runs
from aaau.wire import Screen

HISTORY_LINES = 1000
_HISTORY_BYTES = 2 * 2**20
_CELL_PIXELS = (8, 16)
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)


class Size(NamedTuple):
    """A terminal's size in cells."""

    columns: int
    rows: int

    def __str__(self) -> str:
        return f"{self.columns}x{self.rows}"

    def holds(self, other: "Size") -> bool:
        """Tell whether a screen of size `other` fits into this one."""
        return self.columns >= other.columns and self.rows >= other.rows


LARGEST = Size(1000, 500)


def clamp_size(columns: int, rows: int) -> Size:
    """Bring a reported size within the limits. A terminal that does not know its size says 0."""
    return Size(min(max(columns or 80, 2), LARGEST.columns), min(rows or 24, LARGEST.rows))


def scroll_clear(window: Size) -> bytes:
    """Return the bytes that scroll a terminal's screen into its history and go to the top."""
    return b"\r" + b"\n" * window.rows + b"\x1b[H"


class Emulator:
    """A terminal in memory, built on libghostty. Only one thread may use it at a time."""

    def __init__(self, size: Size, *, light: bool = False) -> None:
        self.size = size
        text, ground = (_BLACK, _WHITE) if light else (_WHITE, _BLACK)
        self._terminal = Terminal(*size, scrollback=HISTORY_LINES, fg=text, bg=ground)
        self._replies: list[bytes] = []
        self._terminal.on_reply(self._replies.append)
        self._set("scrollback_max_bytes", ffi.new("size_t*", _HISTORY_BYTES))
        self._set("continuation_max_bytes", ffi.new("size_t*", 256))
        self._set("kitty_image_storage_limit", ffi.new("uint64_t*", 0))
        self._set("glyph_protocol", ffi.new("bool*", False))
        self._light = light
        self._callbacks = {
            "size": ffi.callback("GhosttyTerminalSizeFn", self._report_size),
            "color_scheme": ffi.callback("GhosttyTerminalColorSchemeFn", self._report_scheme),
        }
        for option, callback in self._callbacks.items():
            self._set(option, callback)

    def feed(self, data: bytes) -> bytes:
        """Apply a program's output, and return the answers to any queries in it."""
        *parts, last = data.split(b"\x1b[?6n")  # The one common query that the library ignores.
        for part in parts:
            self._terminal.feed(part)
            column, row = self._terminal.cursor
            self._replies.append(b"\x1b[?%d;%d;1R" % (row + 1, column + 1))
        self._terminal.feed(last)
        return self._take_replies()

    def resize(self, size: Size) -> bytes:
        """Resize the screen, and return a report of the new size if the program asked for those."""
        self.size = size
        self._terminal.resize(*size, *_CELL_PIXELS)
        return self._take_replies()

    def paint(self, window: Size, *, joining: bool) -> bytes:
        """Return the bytes that give a terminal this screen and these modes, and cause no answer.

        A terminal that is `joining` is in its default modes, and gets the history too.
        """
        parts = [scroll_clear(window) if joining else modes.RESET + b"\x1b[?6l"]
        parts.append(self._modes())
        if self._terminal.get("active_screen", "int") == lib.GHOSTTY_TERMINAL_SCREEN_ALTERNATE:
            with _clone(self._terminal) as behind:
                behind.feed(b"\x1b[?1049l")
                parts.append(_history(behind, window) if joining else b"")
                parts += [_page(behind, window), b"\x1b[?1049h\x1b[r"]
        elif joining:
            parts.append(_history(self._terminal, window))
        parts.append(_page(self._terminal, window, settings=True))
        parts.append(_read(lib.ghostty_terminal_continuation_buf, handle(self._terminal)))
        return b"".join(parts)

    def screen(self) -> Screen:
        colours = ffi.new("GhosttyColorRgb[256]")
        key = lib.GHOSTTY_TERMINAL_DATA_COLOR_PALETTE
        lib.ghostty_terminal_get(handle(self._terminal), key, colours)
        palette = [(colour.r, colour.g, colour.b) for colour in colours]
        lines = tuple(text_runs(row, palette) for row in read_grid(self._terminal).rows)
        cursor = self._terminal.cursor if self._terminal.mode(25) else None
        return Screen(*self.size, cursor, lines)

    def close(self) -> None:
        self._terminal.close()
        self._callbacks.clear()

    def _modes(self) -> bytes:
        is_on = self._terminal.mode
        parts = [b"\x1b[?%dh" % mode for mode in modes.OFF_BY_DEFAULT if is_on(mode)]
        parts += [b"\x1b=" if is_on(66) else b"", b"" if is_on(25) else b"\x1b[?25l"]
        title = self._terminal.get("title", "GhosttyString")
        if title.len:
            text = ffi.buffer(title.ptr, title.len)[:].decode(errors="replace")
            parts.append(f"\x1b]2;{printable(text)}\x1b\\".encode())
        return b"".join(parts)

    def _set(self, option: str, value: Any) -> None:
        constant = getattr(lib, f"GHOSTTY_TERMINAL_OPT_{option.upper()}")
        lib.ghostty_terminal_set(handle(self._terminal), constant, value)

    def _take_replies(self) -> bytes:
        replies = b"".join(self._replies)
        self._replies.clear()
        return replies

    def _report_size(self, _terminal: Any, _context: Any, out: Any) -> bool:
        out.columns, out.rows = self.size
        out.cell_width, out.cell_height = _CELL_PIXELS
        return True

    def _report_scheme(self, _terminal: Any, _context: Any, out: Any) -> bool:
        out[0] = lib.GHOSTTY_COLOR_SCHEME_LIGHT if self._light else lib.GHOSTTY_COLOR_SCHEME_DARK
        return True


def _page(terminal: Terminal, window: Size, *, settings: bool = False) -> bytes:
    """Draw the visible rows and the cursor. A short window gets the rows that end at the cursor."""
    grid, (column, row) = read_grid(terminal), terminal.cursor
    top = max(0, row + 1 - window.rows)
    rows = grid.rows[top : top + window.rows]
    same_width = window.columns == terminal.size[0]
    parts = [b"\x1b[H\x1b[J", draw(rows, window.columns, wrap=same_width)]
    if not settings:
        return b"".join([*parts, b"\x1b[%d;%dH" % (row - top + 1, column + 1)])

    parts.append(region := _settings(terminal, "scrolling_region"))
    if terminal.mode(6):
        parts.append(b"\x1b[?6h")
        top += int(region[2 : region.index(b";")]) - 1 if region else 0
    if terminal.get("cursor_pending_wrap", "bool") and same_width:
        # Only printing in the last column leaves the cursor waiting there to wrap.
        last = grid.rows[row]._replace(wraps=False)
        redrawn = draw([last], window.columns, wrap=False).removeprefix(b"\x1b[H")
        parts += [b"\x1b[%dH" % (row - top + 1), redrawn]
    else:
        parts.append(b"\x1b[%d;%dH" % (max(1, row - top + 1), column + 1))
    if grid.cursor_shape != 2:
        parts.append(b"\x1b[%d q" % (grid.cursor_shape - terminal.mode(12)))
    parts += [b"\x1b[%dh" % mode for mode in modes.ANSI_OFF_BY_DEFAULT if terminal.mode(mode, True)]
    parts.append(b"" if terminal.mode(7) else b"\x1b[?7l")
    parts.append(_settings(terminal, "keyboard", "style", "kitty_keyboard", "charsets"))
    return b"".join(parts)


def _history(terminal: Terminal, window: Size) -> bytes:
    """Draw the lines that have scrolled off the screen."""
    lines = terminal.get("scrollback_rows", "size_t")
    if not lines:
        return b""
    first, last = max(0, lines - HISTORY_LINES), lines - 1
    corners = terminal.ref(0, first, "screen"), terminal.ref(terminal.size[0] - 1, last, "screen")
    return _format(terminal, *corners) + b"\x1b[0m" + scroll_clear(window)


def _settings(terminal: Terminal, *names: str) -> bytes:
    """Return the escape sequences that restore the named settings.

    The library's formatter writes them only after some text, which is taken off again.
    """
    corner = terminal.ref(0, 0)
    return _format(terminal, corner, corner, *names).removeprefix(_format(terminal, corner, corner))


def _format(terminal: Terminal, start: Any, end: Any, *settings: str) -> bytes:
    """Run the library's formatter over the cells from `start` to `end`."""
    selection = init_sized("GhosttySelection")
    selection.start, selection.end = start[0], end[0]
    options = init_sized("GhosttyFormatterTerminalOptions")
    options.emit, options.selection, options.unwrap = lib.GHOSTTY_FORMATTER_FORMAT_VT, selection, 1
    for name in settings:
        setattr(options.extra if hasattr(options.extra, name) else options.extra.screen, name, True)
    formatter = ffi.new("GhosttyFormatter*")
    lib.ghostty_formatter_terminal_new(ffi.NULL, formatter, handle(terminal), options[0])
    try:
        return _read(lib.ghostty_formatter_format_buf, formatter[0])
    finally:
        lib.ghostty_formatter_free(formatter[0])


def _clone(terminal: Terminal) -> Terminal:
    """Copy a terminal. The library reads only the active screen, so a copy shows the other one."""
    snapshot = _read(lib.ghostty_snapshot_encode_buf, handle(terminal))
    decoder, decoded = ffi.new("GhosttySnapshotDecoder*"), ffi.new("GhosttyTerminal*")
    lib.ghostty_snapshot_decoder_new_buf(ffi.NULL, decoder, snapshot, len(snapshot))
    failed = lib.ghostty_snapshot_decoder_decode(decoder[0], decoded)
    lib.ghostty_snapshot_decoder_free(decoder[0])
    clone = Terminal(*terminal.size)
    if not failed:
        clone.close()
        clone._t, clone._free = decoded, lambda: lib.ghostty_terminal_free(decoded[0])
    return clone


def _read(function: Callable[..., int], source: Any) -> bytes:
    """Call a library function that fills a buffer, first for the size and then for the bytes."""
    length = ffi.new("size_t*")
    function(source, ffi.NULL, 0, length)
    buffer = ffi.new("uint8_t[]", length[0] + 1)
    failed = function(source, buffer, len(buffer), length)
    return b"" if failed else bytes(ffi.buffer(buffer, length[0]))
