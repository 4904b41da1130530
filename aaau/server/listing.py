"""What `aaau ls` prints."""

import json
import shlex
from dataclasses import asdict

from aaau.errors import printable
from aaau.wire import SessionInfo

_COMMAND_WIDTH = 80


def as_json(sessions: list[SessionInfo]) -> str:
    return json.dumps([asdict(session) for session in sessions], indent=2) + "\n"


def as_table(sessions: list[SessionInfo], now: float) -> str:
    rows = [("ID", "NAME", "OWNER", "STATE", "AGE", "VIEWERS", "COMMAND")]
    rows += [_row(session, now) for session in sessions]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def _row(session: SessionInfo, now: float) -> tuple[str, str, str, str, str, str, str]:
    ended = "lost" if session.exit_status is None else f"exit {session.exit_status}"
    command = printable(shlex.join(session.command)[: _COMMAND_WIDTH + 1])
    if len(command) > _COMMAND_WIDTH:
        command = command[: _COMMAND_WIDTH - 3] + "..."
    state, age = "running" if session.running else ended, _age(now - session.started_at)
    viewers = ",".join(dict.fromkeys(session.viewers)) or "-"
    return session.id, session.name, session.owner, state, age, viewers, command


def _age(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{int(seconds // length)}{unit}"
    return f"{max(0, int(seconds))}s"
