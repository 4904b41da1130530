"""Puts what people type into the audit log, in bursts, and leaves passwords out."""

import asyncio

from aaau.server.audit import Audit

_BURST_SECONDS = 0.1
_MAX_TEXT_BYTES = 16 * 1024


class TypingLog:
    def __init__(self, audit: Audit, session: str) -> None:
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
