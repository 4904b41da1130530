"""Writes rows of styled text for a terminal or for a web page."""

from aaau.errors import printable
from aaau.terminal.grid import ATTRIBUTES, PLAIN, Colour, Row, Style
from aaau.wire import TextRun

Palette = list[tuple[int, int, int]]


def draw(rows: list[Row], columns: int, *, wrap: bool) -> bytes:
    """Return the bytes that draw rows from the top left of an empty screen.

    With `wrap`, long lines stay whole for copying.
    """
    parts = ["\x1b[H"]
    for number, row in enumerate(rows, 1):
        current = PLAIN
        for text, style in row.runs(columns):
            parts += [_change(current, style), text]
            current = style
        parts.append(_change(current, PLAIN))
        flows_on = wrap and row.wraps and len(row.cells) == columns
        if number < len(rows) and rows[number].cells and not flows_on:
            parts.append(f"\x1b[{number + 1}H")
    return "".join(parts).encode(errors="replace")


def text_runs(row: Row, palette: Palette) -> tuple[TextRun, ...]:
    """Convert a row to the runs of a `Screen`, with palette colours looked up."""
    return tuple(
        TextRun(
            text,
            _hexadecimal(style.foreground, palette),
            _hexadecimal(style.background, palette),
            underline=bool(style.underline),
            **{name: True for name in style.attributes if hasattr(TextRun, name)},
        )
        for text, style in row.runs()
    )


def _change(old: Style, new: Style) -> str:
    """Return the escape sequences that switch from one style to another."""
    if old == new:
        return ""
    codes = ["0", *(str(ATTRIBUTES[name]) for name in new.attributes)]
    if new.underline:
        codes.append("4" if new.underline == 1 else f"4:{new.underline}")
    for base, colour in ((30, new.foreground), (40, new.background), (50, new.underline_colour)):
        if colour is not None:
            codes.append(_colour_code(base, colour))
    link = "" if old.link == new.link else f"\x1b]8;;{printable(new.link)}\x1b\\"
    return f"{link}\x1b[{';'.join(codes)}m"


def _colour_code(base: int, colour: int | tuple[int, int, int]) -> str:
    if isinstance(colour, tuple):
        return "{};2;{};{};{}".format(base + 8, *colour)
    if colour < 16 and base != 50:
        return str(base + colour if colour < 8 else base + 52 + colour)
    return f"{base + 8};5;{colour}"


def _hexadecimal(colour: Colour, palette: Palette) -> str | None:
    if colour is None:
        return None
    return "#" + bytes(palette[colour] if isinstance(colour, int) else colour).hex()
