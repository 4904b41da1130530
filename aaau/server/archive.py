"""What is kept of each session on disk: its facts, its recording and its last screen."""

import logging
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from aaau.errors import BridgeRefused
from aaau.server.settings import MIB, Retention
from aaau.wire import Screen, SessionInfo

log = logging.getLogger(__name__)


class Archive:
    """The folder of session records. On opening, sessions that were running are marked ended."""

    def __init__(self, folder: Path, retention: Retention) -> None:
        self._folder = folder
        self._retention = retention
        self.ended: dict[str, SessionInfo] = {}
        self._sizes: dict[str, int] = {}
        for path in folder.glob("*.json"):
            try:
                info = msgspec.json.decode(path.read_bytes(), type=SessionInfo)
            except (OSError, msgspec.DecodeError) as error:
                log.warning("skipping %s: %s", path, error)
                continue
            if info.running:
                info = replace(info, running=False, ended_at=time.time(), viewers=())
                self.save(info)
            self._add(info)
        self.prune()

    def recording(self, id: str) -> Path:
        """Return the path of a session's asciicast."""
        return self._folder / f"{id}.cast"

    def save(self, info: SessionInfo) -> None:
        self._write(f"{info.id}.json", info)
        if info.id in self.ended:
            self.ended[info.id] = info

    def save_ended(self, info: SessionInfo, screen: Screen) -> None:
        """Store a session that has ended, with its last screen, and apply the retention limits."""
        self.save(info)
        self._write(f"{info.id}.screen", screen)
        self._add(info)
        self.prune()

    def last_screen(self, id: str) -> Screen:
        try:
            return msgspec.json.decode((self._folder / f"{id}.screen").read_bytes(), type=Screen)
        except (OSError, msgspec.DecodeError):
            raise BridgeRefused("unknown_session", f"session {id} left no screen") from None

    def prune(self) -> None:
        """Remove the oldest sessions and recordings until the retention limits are met.

        A session whose recording is removed to make room is still remembered.
        """
        retention = self._retention
        oldest_first = sorted(self.ended.values(), key=lambda info: info.ended_at or 0)
        cutoff = time.time() - retention.days * 86400
        excess_bytes = sum(self._sizes.values()) - retention.all_recordings_mib * MIB
        for info in oldest_first:
            if (info.ended_at or 0) < cutoff or len(self.ended) > retention.sessions:
                excess_bytes -= self._sizes[info.id]
                self.forget(info.id)
            elif excess_bytes > 0:
                excess_bytes -= self._sizes[info.id]
                self._sizes[info.id] = 0
                self._remove(info.id, "cast")

    def forget(self, id: str) -> None:
        self.ended.pop(id, None)
        self._sizes.pop(id, None)
        self._remove(id, "cast", "screen", "json")

    def _add(self, info: SessionInfo) -> None:
        self.ended[info.id], self._sizes[info.id] = info, 0
        with suppress(OSError):
            self._sizes[info.id] = self.recording(info.id).stat().st_size

    def _remove(self, id: str, *suffixes: str) -> None:
        for suffix in suffixes:
            with suppress(OSError):
                (self._folder / f"{id}.{suffix}").unlink()

    def _write(self, name: str, value: SessionInfo | Screen) -> None:
        draft = self._folder / ".draft"
        try:
            draft.write_bytes(msgspec.json.encode(value))
            draft.replace(self._folder / name)
        except OSError as error:
            log.error("cannot write %s: %s", self._folder / name, error)
