"""Reads the emulator's visible cells as rows of styled text.

The library's own formatter leaves out blank rows that have a colour, and links.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from typing import Any, NamedTuple

from pyghostty import Terminal, ffi, lib

Colour = int | tuple[int, int, int] | None
"""A palette index, red, green and blue, or the default."""

ATTRIBUTES = {
    "bold": 1,
    "faint": 2,
    "italic": 3,
    "blink": 5,
    "inverse": 7,
    "invisible": 8,
    "strikethrough": 9,
    "overline": 53,
}


class Style(NamedTuple):
    """How a cell is drawn."""

    attributes: tuple[str, ...] = ()
    foreground: Colour = None
    background: Colour = None
    underline: int = 0
    underline_colour: Colour = None
    link: str = ""


class Row(NamedTuple):
    """One row of the screen."""

    cells: list[tuple[str, Style]]
    """The cells up to the last that is in use. The right half of a wide character has no text."""
    wraps: bool

    def runs(self, columns: int | None = None) -> Iterator[tuple[str, Style]]:
        """Yield the row's text in stretches of one style."""
        for style, cells in groupby(self.cells[:columns], key=lambda cell: cell[1]):
            yield "".join([text for text, _ in cells]), style


class Grid(NamedTuple):
    """The visible rows and the cursor's shape."""

    rows: list[Row]
    cursor_shape: int
    """The number that DECSCUSR takes for the steady form."""


PLAIN = Style()
_CURSOR_SHAPES = {
    lib.GHOSTTY_RENDER_STATE_CURSOR_VISUAL_STYLE_BAR: 6,
    lib.GHOSTTY_RENDER_STATE_CURSOR_VISUAL_STYLE_UNDERLINE: 4,
}


def read_grid(terminal: Terminal) -> Grid:
    state, rows = ffi.new("GhosttyRenderState*"), ffi.new("GhosttyRenderStateRowIterator*")
    with ExitStack() as stack:
        lib.ghostty_render_state_new(ffi.NULL, state)
        stack.callback(lib.ghostty_render_state_free, state[0])
        lib.ghostty_render_state_row_iterator_new(ffi.NULL, rows)
        stack.callback(lib.ghostty_render_state_row_iterator_free, rows[0])
        lib.ghostty_render_state_update(state[0], handle(terminal))
        lib.ghostty_render_state_get(state[0], lib.GHOSTTY_RENDER_STATE_DATA_ROW_ITERATOR, rows)
        found: list[Row] = []
        while lib.ghostty_render_state_row_iterator_next(rows[0]):
            found.append(_read_row(terminal, rows[0], len(found)))
        shape = _get("render_state", state[0], "cursor_visual_style", "int")
        return Grid(found, _CURSOR_SHAPES.get(shape, 2))


def handle(terminal: Terminal) -> Any:
    """Return the C library's handle of a terminal.

    pyghostty wraps only part of the library, and its version is pinned.
    """
    return terminal._t[0]


def _get(kind: str, source: Any, key: str, ctype: str) -> Any:
    out = ffi.new(ctype + "*")
    constant = getattr(lib, f"ghostty_{kind}_data_{key}".upper())
    getattr(lib, f"ghostty_{kind}_get")(source, constant, out)
    return out[0]


def _read_row(terminal: Terminal, iterator: Any, y: int) -> Row:
    view = _get("render_state_row", iterator, "cells_raw", "GhosttyCellsView")
    packed: list[int] = ffi.unpack(view.ptr, view.len)
    while packed and not packed[-1]:
        packed.pop()
    known: dict[int, tuple[str, Style]] = {0: (" ", PLAIN)}
    styles = {0: PLAIN}
    cells = [
        known.get(cell) or _read_cell(terminal, cell, (x, y), known, styles)
        for x, cell in enumerate(packed)
    ]
    row = _get("render_state_row", iterator, "raw", "GhosttyRow")
    return Row(cells, _get("row", row, "wrap", "bool"))


def _read_cell(
    terminal: Terminal,
    cell: int,
    place: tuple[int, int],
    known: dict[int, tuple[str, Style]],
    styles: dict[int, Style],
) -> tuple[str, Style]:
    """Read a cell's text and style, and remember them in `known` for the rest of the row.

    Within a row, equal cells look alike, unless they have a link or combining marks.
    """
    style_id = _get("cell", cell, "style_id", "uint16_t")
    if style_id not in styles:
        styles[style_id] = _read_style(terminal, place)
    style, text = styles[style_id], chr(_get("cell", cell, "codepoint", "uint32_t") or 32)
    content = _get("cell", cell, "content_tag", "int")
    if content == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_PALETTE:
        style = style._replace(background=_get("cell", cell, "color_palette", "uint8_t"))
    elif content == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_RGB:
        rgb = _get("cell", cell, "color_rgb", "GhosttyColorRgb")
        style = style._replace(background=(rgb.r, rgb.g, rgb.b))
    if _get("cell", cell, "wide", "int") == lib.GHOSTTY_CELL_WIDE_SPACER_TAIL:
        text = ""
    combined = content == lib.GHOSTTY_CELL_CONTENT_CODEPOINT_GRAPHEME
    if combined:
        points = _read_array(lib.ghostty_grid_ref_graphemes, terminal.ref(*place), "uint32_t")
        text = "".join(map(chr, points))
    if linked := _get("cell", cell, "has_hyperlink", "bool"):
        uri = _read_array(lib.ghostty_grid_ref_hyperlink_uri, terminal.ref(*place), "uint8_t")
        style = style._replace(link=bytes(uri).decode(errors="replace"))
    if not (combined or linked):
        known[cell] = text, style
    return text, style


def _read_array(function: Any, ref: Any, ctype: str) -> list[int]:
    length = ffi.new("size_t*")
    function(ref, ffi.NULL, 0, length)
    items = ffi.new(ctype + "[]", length[0])
    function(ref, items, len(items), length)
    return list(items)


def _read_style(terminal: Terminal, place: tuple[int, int]) -> Style:
    style = terminal.style(*place)
    foreground, background, underline = (
        style[key] and style[key][1] for key in ("fg", "bg", "underline_color")
    )
    attributes = tuple(name for name in ATTRIBUTES if style[name])
    return Style(attributes, foreground, background, style["underline"], underline)
