"""Prints other people's text so that it cannot command the terminal."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table
from rich.text import Text

# Controls other than tab and newline, line separators, overrides of direction, and surrogates.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNLIMITED = 100_000

Cell = str | Text


def lines(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return lines(text).replace("\n", " ").replace("\t", " ")


def styled(text: object, style: str = "") -> Text:
    return Text(one_line("" if text is None else str(text)), style)


def say(*parts: Cell) -> None:
    _console().print(Text.assemble(*map(_as_text, parts)), soft_wrap=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]], *, prose: int = 0) -> None:
    """The last `prose` columns give way in a narrow terminal, so that ids stay whole."""
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for index, heading in enumerate(headings):
        grid.add_column(heading.upper(), no_wrap=index < len(headings) - prose, overflow="fold")
    for row in rows:
        grid.add_row(*map(_as_text, row))
    console = _console()
    with console.capture() as drawn:
        console.print(grid)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """On standard error: a spinner on a terminal, and else a line for each change."""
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
