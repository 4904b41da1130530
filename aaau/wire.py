"""What `aaau.client` and the server say to each other.

Each call is one channel of an SSH subsystem. The client sends a request as a line of JSON, then
any handover, then EOF. The server sends a reply as a line of JSON, then any stream, and ends with
exit status 0.
"""

from dataclasses import dataclass

from msgspec import Raw, Struct

SUBSYSTEM = "aaau"
MAX_REQUEST_BYTES = 32 * 2**20


@dataclass(frozen=True)
class SessionInfo:
    id: str
    name: str
    owner: str
    command: tuple[str, ...]
    running: bool
    exit_status: int | None
    """128 + N after signal N. None while running, or if the server died before the session."""
    started_at: float
    typist: str | None = None
    """Who typed last."""
    aliases: tuple[str, ...] = ()
    ended_at: float | None = None
    viewers: tuple[str, ...] = ()
    columns: int = 80
    rows: int = 24
    killed_by: str | None = None
    """Who killed it. None if it ended in any other way."""


@dataclass(frozen=True)
class TextRun:
    """Text in one style. A colour is "#rrggbb", or None for the default."""

    text: str
    foreground: str | None = None
    background: str | None = None
    bold: bool = False
    faint: bool = False
    italic: bool = False
    underline: bool = False
    inverse: bool = False
    invisible: bool = False
    strikethrough: bool = False


@dataclass(frozen=True)
class Screen:
    columns: int
    rows: int
    cursor: tuple[int, int] | None
    """Column and row, from 0. None when hidden."""
    lines: tuple[tuple[TextRun, ...], ...]
    """One entry for each row."""

    @property
    def text(self) -> str:
        rows = ("".join(run.text for run in line).rstrip() for line in self.lines)
        return "\n".join(rows).rstrip()


class Start(Struct, tag=True):
    command: tuple[str, ...]
    id: str
    name: str
    aliases: tuple[str, ...] = ()
    env: dict[str, str] = {}


class ListSessions(Struct, tag=True):
    pass


class Kill(Struct, tag=True):
    id: str


class Alias(Struct, tag=True):
    id: str
    aliases: tuple[str, ...]


class GetScreen(Struct, tag=True):
    id: str


class GetRecording(Struct, tag=True):
    id: str


class WatchChanges(Struct, tag=True):
    pass


class GetTunnel(Struct, tag=True):
    pass


Request = Start | ListSessions | Kill | Alias | GetScreen | GetRecording | WatchChanges | GetTunnel


class Reply(Struct):
    value: Raw = Raw(b"null")
    refusal: tuple[str, str] | None = None
    """A code and a message."""
