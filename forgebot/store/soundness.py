"""Finds out whether the database is still there and whole, while a gateway runs on it."""

import asyncio
import os
import time
from pathlib import Path

import sqlalchemy
from sqlmodel import Session

from forgebot.errors import ForgebotError
from forgebot.store import migrate
from forgebot.store.columns import Row
from forgebot.store.database import Database

ANSWER_SECONDS = 1
REST_FACTOR = 50
"""Reading the whole file is repeated no sooner than after this many times what it took."""


class Soundness:
    """Checks a database that is in use. An open connection alone would notice little."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._file = _identity(db.path)
        self._damage: str | None = None
        self._reading: asyncio.Task[None] | None = None
        self._rest_until = 0.0

    def loss(self) -> str | None:
        """Say so if the SQLite file is no longer the one that the gateway writes to."""
        if self._db.server or _identity(self._db.path) == self._file:
            return None
        return f"{self._db.path} was deleted or replaced under the running gateway"

    def last_fault(self) -> str | None:
        """Return what is known to be wrong, without reading the database."""
        return self.loss() or self._damage

    async def fault(self) -> str | None:
        """Return what is wrong, if anything. Damage in a large file may show at a later call."""
        if loss := self.loss():
            return loss
        if self._db.server is None:
            if time.monotonic() >= self._rest_until and (not self._reading or self._reading.done()):
                self._reading = asyncio.create_task(self._read_file())
            if self._reading:
                await asyncio.wait([self._reading], timeout=ANSWER_SECONDS)
        try:
            await self._db.read(_touch_every_table)
        except sqlalchemy.exc.ProgrammingError:
            return "a table of the database is missing"
        return self._damage

    async def _read_file(self) -> None:
        began = time.monotonic()
        try:
            await asyncio.to_thread(migrate.require_whole, self._db.path)
            self._damage = None
        except ForgebotError as error:
            self._damage = str(error)
        self._rest_until = time.monotonic() + REST_FACTOR * (time.monotonic() - began)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _touch_every_table(db: Session) -> None:
    tests = (f'EXISTS (SELECT 1 FROM "{name}")' for name in Row.metadata.tables)
    db.connection().exec_driver_sql(f"SELECT {', '.join(tests)}")
