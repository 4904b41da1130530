"""Runs database transactions off the event loop, and wakes other work once they commit."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy
import structlog
from sqlmodel import Session

from forgebot.errors import ForgebotError, StoreBusy
from forgebot.errors import StoreUnavailable as StoreUnavailable
from forgebot.store import migrate
from forgebot.store.migrate import DATABASE_NAME as DATABASE_NAME

if TYPE_CHECKING:
    from forgebot.store.postgres import Server

log = structlog.get_logger()

T = TypeVar("T")
BUSY_SECONDS = 4
RETRY_SECONDS = 0.1
KEPT_WAL_BYTES = 16 * 1024 * 1024


class Transaction(Session):
    """A write transaction, which also collects what to wake when it commits."""

    def __init__(self, engine: sqlalchemy.Engine) -> None:
        super().__init__(engine, expire_on_commit=False)
        self.wakes: list[tuple[str, float]] = []
        self.topics: set[str] = set()

    def wake(self, key: str, at: float = 0) -> None:
        """Have the engine run the job `key` after the commit, no earlier than the time `at`."""
        self.wakes.append((key, at))

    def keep_rows(self) -> None:
        """Hold on to each row that is loaded from now on, so that another `get` costs no query."""
        self.info["kept"] = []

    def announce(self, topic: str) -> None:
        """Notify everyone in `Database.listen(topic)` after the commit, on every gateway."""
        self.topics.add(topic)


@sqlalchemy.event.listens_for(Transaction, "loaded_as_persistent")
def _keep_row(tx: Transaction, row: object) -> None:
    # A session refers to its rows only weakly.
    if "kept" in tx.info:
        tx.info["kept"].append(row)


def open_sqlite(path: Path, *, writes: bool) -> sqlalchemy.Engine:
    """Create an engine for the SQLite file, either for writing or for reading only."""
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
    """Describe the PostgreSQL server at `url`, without connecting to it yet."""
    try:
        from forgebot.store.postgres import Server
    except ImportError as error:
        raise ForgebotError(
            f"PostgreSQL needs forgebot's `postgres` extra, which is not installed ({error})"
        ) from None
    return Server(url)


async def retry_while_busy(attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeat `attempt` for as long as someone else holds the database's lock, logging each try."""
    while True:
        try:
            return await attempt()
        except StoreBusy as error:
            log.warning("waiting for the database", error=str(error))
        await asyncio.sleep(RETRY_SECONDS)


def check_not_busy(server: "Server") -> None:
    """Raise `StoreBusy` unless PostgreSQL grants the write lock within a few seconds."""
    engine = server.open(writes=True)
    try:
        with engine.begin():
            pass
    except sqlalchemy.exc.DBAPIError as error:
        raise StoreUnavailable.at(server.name, error.orig) from None
    finally:
        engine.dispose()


class Database:
    """The gateway's database, with one writer at a time and several readers.

    It is the SQLite file in `data_dir`, unless a PostgreSQL `server` is given. Creating this object
    migrates it to the current format.
    """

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
        self._waiting_task: asyncio.Task[Any] | None = None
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
        """Call `look` in a thread, on a read-only snapshot, and return its result."""

        def work() -> T:
            with self._translating_errors(), Session(self._reader) as session:
                return look(session)

        return await self._run(self._read_threads, work)

    async def write(self, change: Callable[[Transaction], T]) -> T:
        """Call `change` in a thread, in a transaction that commits unless it raises."""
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

        return await self._run(self._write_thread, work)

    async def _run(self, threads: ThreadPoolExecutor, work: Callable[[], T]) -> T:
        def attempt() -> Awaitable[T]:
            return asyncio.get_running_loop().run_in_executor(threads, work)

        waits = asyncio.current_task() is self._waiting_task
        return await (retry_while_busy(attempt) if waits else attempt())

    @contextmanager
    def waiting_while_busy(self) -> Iterator[None]:
        """Make the calling task's reads and writes wait out a lock instead of raising `StoreBusy`.

        Other tasks, also those that it starts, still get the error: they have their own retries.
        """
        self._waiting_task = asyncio.current_task()
        try:
            yield
        finally:
            self._waiting_task = None

    @contextmanager
    def listen(self, topic: str) -> Iterator[asyncio.Event]:
        """Yield an event that is set whenever a transaction announces `topic`.

        Listen first and read second, and no change is missed.
        """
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
        """Set the events of this process's listeners to `topic`."""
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
        """Raise `StoreUnavailable` for the driver's errors, unless our own query caused them."""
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
