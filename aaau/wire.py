"""What `aaau.client` and the server say to each other.

Each call is one channel of an SSH subsystem. The client sends a request as a line of JSON, then
any handover, then EOF. The server sends a reply as a line of JSON, then any stream, and ends with
exit status 0.
"""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Raw, Struct

SUBSYSTEM = "aaau"
MAX_REQUEST_BYTES = 32 * 2**20


@dataclass(frozen=True)
class SessionInfo:
    """What the server knows about a session. Stored on disk, so fields are only ever added."""

    id: str
    name: str
    owner: str
    command: tuple[str, ...]
    running: bool
    exit_status: int | None
    """The program's status, or 128 + N after signal N.

    None while it runs, or if the server died before the session.
    """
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
    limit: str | None = None
    """The limit at which it was killed, such as "200 MiB of memory"."""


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
    """A snapshot of a session's visible screen."""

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
    """Asks to start a detached session, unless this id has been used."""

    command: tuple[str, ...]
    id: str
    name: str
    aliases: tuple[str, ...] = ()
    env: dict[str, str] = {}
    memory_mib: Annotated[int, Meta(ge=0, le=2**30)] = 0
    """This and `processes` can lower the server's limits for one session. 0 leaves them."""
    processes: Annotated[int, Meta(ge=0, le=2**22)] = 0


class ListSessions(Struct, tag=True):
    """Asks for the running and recently ended sessions."""


class Kill(Struct, tag=True):
    """Asks to end a session."""

    id: str


class Alias(Struct, tag=True):
    """Asks to give a session more names."""

    id: str
    aliases: tuple[str, ...]


class GetScreen(Struct, tag=True):
    """Asks for a session's current or last screen."""

    id: str


class GetRecording(Struct, tag=True):
    """Asks for a session's asciicast, which follows the reply."""

    id: str


class WatchChanges(Struct, tag=True):
    """Asks for a line after the reply whenever a session starts or ends."""


class GetTunnel(Struct, tag=True):
    """Asks for the caller's tunnel port."""


Request = Start | ListSessions | Kill | Alias | GetScreen | GetRecording | WatchChanges | GetTunnel


class Reply(Struct):
    """The server's answer to a request: a value, or a refusal."""

    value: Raw = Raw(b"null")
    refusal: tuple[str, str] | None = None
    """A code and a message."""
