"""Prints other people's text so that it cannot command the terminal."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

# Controls other than tab and newline, line separators, overrides of direction, and surrogates.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNLIMITED = 100_000
_GAP = 2

Cell = str | Text
Json = dict[str, Any]


def lines(text: str) -> str:
    """Escape control characters, keeping line breaks and tabs."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Escape control characters, and put the text on one line."""
    return lines(text).replace("\n", " ").replace("\t", " ")


def styled(text: object, style: str = "") -> Text:
    """Make one safe line of Rich text, in which no markup is read."""
    return Text(one_line("" if text is None else str(text)), style)


def say(*parts: Cell) -> None:
    """Print one line made of these parts."""
    _console().print(Text.assemble(*map(_as_text, parts)), soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]], *, prose: bool = False) -> None:
    """Print rows in aligned columns, cutting nothing.

    With `prose`, the last column goes below its row if the terminal is too narrow.
    """
    grid = [[styled(heading.upper(), "dim") for heading in headings]]
    grid += ([*map(_as_text, row)] for row in rows)
    widths = [max(cell.cell_len for cell in column) + _GAP for column in zip(*grid, strict=True)]
    console = _console()
    is_stacked = prose and sum(widths) - _GAP > console.width
    for row in grid:
        last = row.pop()
        for cell, width in zip(row, widths, strict=False):
            cell.pad_right(width - cell.cell_len)
        line = Text.assemble(*row, "" if is_stacked else last)
        line.rstrip()
        console.print(line, soft_wrap=True)
        if is_stacked and row is not grid[0]:
            console.print(Padding.indent(last, _GAP), style="dim")


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that reports progress on standard error.

    A terminal gets a spinner, and anything else a line for each change.
    """
    console, said = Console(stderr=True), ""
    spinner = console.status("")

    def report(text: str) -> None:
        nonlocal said
        if console.is_terminal:
            spinner.update(styled(text))
            spinner.start()
        elif text != said:
            print(one_line(text), file=sys.stderr)
        said = text

    try:
        yield report
    finally:
        spinner.stop()


def _as_text(cell: Cell) -> Text:
    return cell if isinstance(cell, Text) else styled(cell)


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else _UNLIMITED)
