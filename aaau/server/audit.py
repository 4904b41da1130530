"""The audit log: a line of JSON for each event, written as it happens."""

import json
import logging
import time
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path

from aaau.server.places import private_file
from aaau.server.settings import MIB, Retention

_REFUSALS_PER_MINUTE = 60


class Audit:
    def __init__(self, log_dir: Path, retention: Retention) -> None:
        self._file = RotatingFileHandler(
            private_file(log_dir / "audit.jsonl"),
            maxBytes=retention.audit_mib * MIB,
            backupCount=retention.audit_files - 1,
            encoding="ascii",
        )
        self._minute = 0
        self._refusals: dict[str, int] = {}

    def record(self, event: str, **fields: object) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        # Escaped to ASCII, so that printing the log cannot command a terminal.
        line = json.dumps({"time": now, "event": event, **fields})
        self._file.emit(logging.makeLogRecord({"msg": line}))

    def record_stranger(self, origin: str, **fields: object) -> None:
        """A refused connection. Anybody can cause those, so they must not flush the log."""
        self.summarise_strangers()
        self._refusals[origin] = self._refusals.get(origin, 0) + 1
        if self._refusals[origin] <= _REFUSALS_PER_MINUTE:
            self.record("refused", **fields)

    def summarise_strangers(self) -> None:
        minute = int(time.monotonic() // 60)
        if minute != self._minute:
            for origin, count in self._refusals.items():
                if count > _REFUSALS_PER_MINUTE:
                    self.record("refused", origin=origin, more=count - _REFUSALS_PER_MINUTE)
            self._minute, self._refusals = minute, {}

    def close(self) -> None:
        self._file.close()
