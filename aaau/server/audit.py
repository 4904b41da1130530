"""The audit log: a line of JSON for each event, written as it happens."""

import asyncio
import json
import logging
import time
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path

from aaau.server.resources import private_file
from aaau.server.settings import MIB, Retention

_REFUSALS_PER_MINUTE = 60
_BURST_SECONDS = 0.1
_MAX_TEXT_BYTES = 16 * 1024


class AuditLog:
    """Appends events to `audit.jsonl`, and rotates it."""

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
        """Log a refused connection, up to a limit for each origin and minute.

        Anybody can cause these, so they must not push other events out of the log.
        """
        self.summarise_strangers()
        self._refusals[origin] = self._refusals.get(origin, 0) + 1
        if self._refusals[origin] <= _REFUSALS_PER_MINUTE:
            self.record("refused", **fields)

    def summarise_strangers(self) -> None:
        """Log how many refusals were left out, once their minute is over."""
        minute = int(time.monotonic() // 60)
        if minute != self._minute:
            for origin, count in self._refusals.items():
                if count > _REFUSALS_PER_MINUTE:
                    self.record("refused", origin=origin, more=count - _REFUSALS_PER_MINUTE)
            self._minute, self._refusals = minute, {}

    def close(self) -> None:
        self._file.close()


class TypingLog:
    """Puts what people type into the audit log, in bursts, and leaves passwords out."""

    def __init__(self, audit: AuditLog, session: str) -> None:
        self._audit = audit
        self._session = session
        self._who = ""
        self._burst = bytearray()
        self._count = 0
        self._in_secret = False
        self._timer: asyncio.TimerHandle | None = None

    def add(self, who: str, data: bytes, *, secret: bool) -> None:
        if who != self._who or secret:
            self.flush()
        # One record for a whole password, since one for each key would give its length away.
        if secret and not (self._in_secret and who == self._who):
            self._audit.record("typed", who=who, session=self._session, hidden=True)
        self._who, self._in_secret = who, secret and not data.endswith((b"\r", b"\n"))
        if not secret:
            self._burst += data[: _MAX_TEXT_BYTES - len(self._burst)]
            self._count += len(data)
            if not self._timer:
                self._timer = asyncio.get_running_loop().call_later(_BURST_SECONDS, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            text, count = self._burst.decode(errors="backslashreplace"), self._count
            self._burst, self._count, self._timer = bytearray(), 0, None
            self._audit.record(
                "typed", who=self._who, session=self._session, text=text, bytes=count
            )
