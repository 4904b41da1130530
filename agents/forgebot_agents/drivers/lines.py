"""Cuts an agent's output into lines, in bounded memory."""

from collections.abc import Callable

MAX_LINE_BYTES = 16 * 1024 * 1024
TAIL_BYTES = 4000


class Lines:
    """Splits a stream of bytes into lines without their endings. One over `bound` is skipped."""

    def __init__(
        self, take: Callable[[str], object], skip: Callable[[], None], bound: int = MAX_LINE_BYTES
    ) -> None:
        self._take, self._skip, self._bound = take, skip, bound
        self._line: bytearray | None = bytearray()

    def feed(self, data: bytes) -> None:
        *whole, rest = data.split(b"\n")
        for piece in whole:
            self._extend(piece)
            self._emit()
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
            self._take(line.decode("utf-8-sig", errors="replace").removesuffix("\r"))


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
