"""Cuts an agent's output into lines, in bounded memory."""

from collections.abc import Callable

MAX_LINE_BYTES = 16 * 1024 * 1024
TAIL_BYTES = 4000


class Lines:
    """Splits a stream of bytes into lines without their endings. One over `bound` is skipped.

    `take` gets the lines that arrive together as one list, so that a flood costs few calls.
    """

    def __init__(
        self,
        take: Callable[[list[str]], None],
        skip: Callable[[], None],
        bound: int = MAX_LINE_BYTES,
    ) -> None:
        self._take, self._skip, self._bound = take, skip, bound
        self._line: bytearray | None = bytearray()

    def feed(self, data: bytes) -> None:
        first, newline, rest = data.partition(b"\n")
        self._extend(first)
        if newline:
            self._emit()
            whole, newline, rest = rest.rpartition(b"\n")
            # These lie within one read, which is far shorter than the bound.
            if newline:
                self._take(_decoded(whole))
            self._extend(rest)

    def close(self) -> None:
        if self._line:
            self._emit()

    def _extend(self, piece: bytes) -> None:
        if self._line is None:
            return
        if len(self._line) + len(piece) > self._bound:
            self._line = None
            self._skip()
        else:
            self._line += piece

    def _emit(self) -> None:
        line, self._line = self._line, bytearray()
        if line is not None:
            self._take(_decoded(line))


def _decoded(data: bytes | bytearray) -> list[str]:
    text = data.decode("utf-8-sig", errors="replace")
    return text.removesuffix("\r").replace("\r\n", "\n").split("\n")


class Tail:
    """Keeps the last few thousand bytes of a stream, for an error message."""

    def __init__(self) -> None:
        self._data = b""

    def feed(self, data: bytes) -> None:
        self._data = (self._data + data)[-TAIL_BYTES:]

    def __str__(self) -> str:
        data = self._data
        if len(data) == TAIL_BYTES:
            # Half of a secret would get past the masking, so the word that was cut goes too.
            data = b"".join((b"." + data).split(maxsplit=1)[1:])
        return data.decode(errors="replace").strip()
