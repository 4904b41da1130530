"""Reports a session's screen and recording, with the gateway's secrets masked."""

import json
from collections.abc import Callable, Iterator, Sequence

from rich.cells import cell_len, chop_cells

from aaau.client import Screen, TextRun
from forgebot.reports import Report

Mask = Callable[[str], str]
Line = Sequence[TextRun]

_INVITATION = "> Type to steer the agent"
"""What the runner's empty input row says. Nobody can type on the page's copy of the screen."""


def screen(shown: Screen, mask: Mask) -> Report:
    """Report a screen as lines of styled text, masking also secrets that wrap across rows."""
    lines: list[Line] = []
    for rows in _wrapped_together(shown):
        text = "".join(run.text for row in rows for run in row)
        masked = mask(text)
        if text.startswith(_INVITATION):
            rows = [[] for _ in rows]
        elif masked != text:
            # A secret may cross styles and rows, so these rows lose their styles.
            plain = [*chop_cells(masked, shown.columns), *[""] * len(rows)]
            rows = [[TextRun(row)] for row in plain[: len(rows)]]
        lines += rows
    return {
        "columns": shown.columns,
        "rows": shown.rows,
        "cursor": shown.cursor,
        "lines": [[_styled(run) for run in line] for line in lines],
    }


def _wrapped_together(shown: Screen) -> Iterator[list[Line]]:
    """Group the screen's rows so that a row which is full stays with the next."""
    rows: list[Line] = []
    for line in shown.lines:
        rows.append(line)
        if cell_len("".join(run.text for run in line).rstrip()) < shown.columns:
            yield rows
            rows = []
    yield rows


def _styled(run: TextRun) -> Report:
    styles = {name: value for name, value in vars(run).items() if value}
    return styles | {"text": " " * cell_len(run.text) if run.invisible else run.text}


def recording(lines: bytes, mask: Mask) -> bytes:
    """Mask whole lines of an asciicast. Only text is masked: a secret may look like a time."""
    masked = []
    for line in lines.splitlines():
        match json.loads(line):
            case [at, kind, str(text)] if (hidden := mask(text)) != text:
                line = json.dumps([at, kind, hidden]).encode()
        masked.append(line + b"\n")
    return b"".join(masked)
