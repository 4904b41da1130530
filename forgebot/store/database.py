"""Transactions, off the event loop, and what they wake once they have committed."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy
from sqlmodel import Session

from forgebot.errors import ForgebotError
from forgebot.errors import StoreUnavailable as StoreUnavailable
from forgebot.store import migrate
from forgebot.store.lookups import QuickSession
from forgebot.store.migrate import DATABASE_NAME as DATABASE_NAME

if TYPE_CHECKING:
    from forgebot.store.postgres import Server

T = TypeVar("T")
BUSY_SECONDS = 4
KEPT_WAL_BYTES = 16 * 1024 * 1024


class Transaction(QuickSession):
    def __init__(self, engine: sqlalchemy.Engine) -> None:
        super().__init__(engine)
        self.wakes: list[tuple[str, float]] = []
        self.topics: set[str] = set()

    def wake(self, key: str, at: float = 0) -> None:
        self.wakes.append((key, at))

    def announce(self, topic: str) -> None:
        """Rouse whoever is in `Database.listen(topic)`."""
        self.topics.add(topic)


def open_sqlite(path: Path, *, writes: bool) -> sqlalchemy.Engine:
    url = sqlalchemy.URL.create("sqlite", database=str(path))
    # Parameters hold users' text, which has no place in a log.
    engine = sqlalchemy.create_engine(
        url, connect_args={"timeout": BUSY_SECONDS}, hide_parameters=True
    )

    @sqlalchemy.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        # Left alone, the driver begins a transaction only at the first write.
        connection.isolation_level = None
        connection.execute("PRAGMA journal_mode = WAL")
        # With less, a power cut can undo a commit that we have answered for.
        connection.execute("PRAGMA synchronous = FULL")
        # The log grows while a long read, such as a backup, lasts. Unasked, it never shrinks.
        connection.execute(f"PRAGMA journal_size_limit = {KEPT_WAL_BYTES}")
        connection.execute(f"PRAGMA query_only = {not writes}")

    @sqlalchemy.event.listens_for(engine, "begin")
    def start(connection: sqlalchemy.Connection) -> None:
        # A transaction that takes the lock only at its first write fails there without waiting.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def postgres_at(url: str) -> "Server":
    try:
        from forgebot.store.postgres import Server
    except ImportError as error:
        raise ForgebotError(
            f"PostgreSQL needs forgebot's `postgres` extra, which is not installed ({error})"
        ) from None
    return Server(url)


class Database:
    """The SQLite file in `data_dir`, unless a PostgreSQL `server` is given."""

    def __init__(
        self,
        data_dir: Path,
        wake: Callable[[str, float], None] | None = None,
        server: "Server | None" = None,
    ) -> None:
        self.path, self.server = data_dir / DATABASE_NAME, server
        try:
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (server or self.path.exists()):
                self.path.touch(mode=0o600)
        except OSError as error:
            raise ForgebotError(f"cannot use the data_dir {data_dir}: {error.strerror}") from None
        connect = server.open if server else partial(open_sqlite, self.path)
        self._writer, self._reader = connect(writes=True), connect(writes=False)
        self._write_thread = ThreadPoolExecutor(1, "write")
        self._read_threads = ThreadPoolExecutor(3, "read")
        self._wake = wake
        self._listeners: dict[str, set[asyncio.Event]] = {}
        try:
            self._migrate()
        except ForgebotError:
            self.close()
            raise

    def _migrate(self) -> None:
        if self.server is None:
            with self._translating_errors():
                return migrate.migrate(self._writer, self.path)
        with self.server.transaction(writes=True) as connection:
            has_work = self.path.exists() and migrate.inspect(self.path).holds_work
            if has_work and not self.server.continues(connection, self.path):
                raise ForgebotError(
                    f"{self.path} holds data that {self.server.name} lacks. "
                    "Run `forgebot db copy` first, or move that file away to do without it."
                )
            return self.server.migrate(connection, self.path.parent)

    def close(self) -> None:
        self._write_thread.shutdown()
        self._read_threads.shutdown()
        self._reader.dispose()
        self._writer.dispose()

    async def read(self, look: Callable[[Session], T]) -> T:
        def work() -> T:
            with self._translating_errors(), QuickSession(self._reader) as session:
                return look(session)

        return await asyncio.get_running_loop().run_in_executor(self._read_threads, work)

    async def write(self, change: Callable[[Transaction], T]) -> T:
        loop = asyncio.get_running_loop()

        def work() -> T:
            with self._translating_errors(), Transaction(self._writer) as tx:
                result = change(tx)
                if self.server and tx.topics:
                    self.server.broadcast(tx.connection(), tx.topics)
                tx.commit()
            # From this thread, so that it happens even if the caller has been cancelled.
            loop.call_soon_threadsafe(self._committed, tx)
            return result

        return await loop.run_in_executor(self._write_thread, work)

    @contextmanager
    def listen(self, topic: str) -> Iterator[asyncio.Event]:
        """Listen first and read second, and no change is missed."""
        event = asyncio.Event()
        listeners = self._listeners.setdefault(topic, set())
        listeners.add(event)
        try:
            yield event
        finally:
            listeners.remove(event)
            if not listeners:
                del self._listeners[topic]

    def rouse(self, topic: str) -> None:
        for event in self._listeners.get(topic, ()):
            event.set()

    def rouse_all(self) -> None:
        for topic in self._listeners:
            self.rouse(topic)

    def _committed(self, tx: Transaction) -> None:
        for topic in tx.topics:
            self.rouse(topic)
        if self._wake:
            for key, at in tx.wakes:
                self._wake(key, at)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlalchemy.exc.IntegrityError, sqlalchemy.exc.ProgrammingError):
            raise
        except sqlalchemy.exc.DBAPIError as error:
            # PostgreSQL refuses this very value, and waiting would not help.
            if (getattr(error.orig, "sqlstate", None) or "").startswith(("22", "54")):
                raise
            name = self.server.name if self.server else self.path
            raise StoreUnavailable.at(name, error.orig) from None
