"""Writes a session's output as an asciicast, version 2."""

import codecs
import logging
import os
import shlex
from pathlib import Path

import msgspec

from aaau.terminal.emulator import Size
from aaau.wire import SessionInfo

log = logging.getLogger(__name__)


class Recording:
    """An asciicast file that is being written. It stops at `max_bytes`, or when a write fails."""

    def __init__(self, path: Path, info: SessionInfo, max_bytes: int) -> None:
        self._path = path
        self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
        self._max_bytes = max_bytes
        self._written = 0
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._encode = msgspec.json.Encoder().encode_lines
        self.is_truncated = False
        header = {
            "version": 2,
            "width": info.columns,
            "height": info.rows,
            "timestamp": int(info.started_at),
            "command": shlex.join(info.command),
            "title": info.name,
            "env": {"TERM": "xterm-256color"},
        }
        self._append(self._encode([header]))

    def output(self, pieces: list[tuple[float, bytes]]) -> None:
        if pieces and not self.is_truncated:
            self._add([(round(at, 4), "o", self._decode(data)) for at, data in pieces])

    def resize(self, at: float, size: Size) -> None:
        if not self.is_truncated:
            self._add([(round(at, 4), "r", str(size))])

    def last_screen(self, at: float, paint: bytes) -> None:
        """Append the session's last screen, so that a truncated recording shows how it ended."""
        self._append(self._encode([(round(at, 4), "o", paint.decode(errors="replace"))]))

    def close(self) -> None:
        os.close(self._fd)

    def _add(self, events: list[tuple[float, str, str]]) -> None:
        lines = self._encode(events)
        if self._written + len(lines) > self._max_bytes:
            self.is_truncated = True
            lines = self._encode([(events[0][0], "m", "the recording reached its size limit")])
        self._append(lines)

    def _append(self, lines: bytes) -> None:
        try:
            if os.write(self._fd, lines) < len(lines):
                os.ftruncate(self._fd, self._written)
                raise OSError("the disk is full")
            self._written += len(lines)
        except OSError as error:
            self.is_truncated = True
            log.error("stopped recording to %s: %s", self._path, error)
