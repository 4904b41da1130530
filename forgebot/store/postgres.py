"""Connects to a PostgreSQL database that several gateways share. It needs the `postgres` extra.

Writers take turns, as they do on SQLite, so no code needs to know which database it is on.
"""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import procrastinate
import psycopg
import sqlalchemy
from procrastinate.schema import SchemaManager
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import StrDumperUnknown

from forgebot.errors import ForgebotError, StoreUnavailable
from forgebot.store import migrate, transfer

WRITER_LOCK, PRESENCE_LOCK = 0x666F726701, 0x666F726702
JOBS_SCHEMA = f"forgebot_jobs_{procrastinate.__version__.replace('.', '_')}"
"""The schema of Procrastinate's jobs. They only hurry what is due, so each version starts afresh.
"""
CHANNEL = "forgebot"
SCHEMES = ("postgresql://", "postgres://")
_CONNECTING = {
    "application_name": "forgebot",
    "client_encoding": "UTF8",
    "connect_timeout": 5,
    # A server that has vanished is noticed in about ten seconds, not in hours.
    "keepalives_idle": 4,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}
NOTICING_DEATH = (
    "SET tcp_keepalives_idle = 4; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;"
    "SET tcp_user_timeout = 10000;"
)
"""Makes the server notice a dead gateway quickly. It would else keep its locks for two hours."""
_WRITING = (
    "SET default_transaction_isolation = 'read committed'; SET lock_timeout = '4s';"
    # A gateway that freezes during its turn must not hold up the others for long.
    "SET idle_in_transaction_session_timeout = '10s'"
)
_READING = "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"


class _Text(StrDumperUnknown):
    """Sends strings with any NUL replaced, which PostgreSQL would refuse."""

    def dump(self, obj: str) -> Any:
        return super().dump(transfer.storable(obj))


def _has_stray_at_sign(url: str) -> bool:
    """Detect a password with a bare @ or /, part of which would be shown as the host or name."""
    place, _, name = url.partition("?")[0].partition("://")[2].partition("/")
    return place.count("@") > 1 or "@" in name


class Server:
    """One PostgreSQL database, as its URL names it."""

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url) if url.startswith(SCHEMES) else {}
        except psycopg.Error:  # Its message may quote the password.
            given = {}
        if not given.get("dbname") or _has_stray_at_sign(url):
            raise ForgebotError(
                'expected a database URL like "postgresql://USER:PASSWORD@HOST/DATABASE", '
                "with any @, / or % in the password percent-encoded"
            )
        self.parameters: dict[str, Any] = {**_CONNECTING, **given}
        place = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        self.name = f"postgresql://{place}/{given['dbname']}"
        self.passwords = [str(given["password"])] if given.get("password") else []
        self.origin = secrets.token_hex(4)
        """Tells our own broadcasts from those of other gateways."""

    def open(self, *, writes: bool) -> sqlalchemy.Engine:
        """Create an engine, either for writing under the writers' lock or for reading only."""
        engine = sqlalchemy.create_engine(
            "postgresql+psycopg://",
            connect_args=self.parameters,
            pool_pre_ping=True,
            hide_parameters=True,
        )

        @sqlalchemy.event.listens_for(engine, "connect")
        def configure(connection: psycopg.Connection[Any], _: Any) -> None:
            connection.adapters.register_dumper(str, _Text)
            connection.execute(NOTICING_DEATH + (_WRITING if writes else _READING))
            connection.commit()

        def take_turn(connection: sqlalchemy.Connection) -> None:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({WRITER_LOCK})")

        if writes:
            sqlalchemy.event.listen(engine, "begin", take_turn)
        return engine

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[sqlalchemy.Connection]:
        """Open a transaction with no time limits, for work on the whole database."""
        engine = self.open(writes=writes)

        @sqlalchemy.event.listens_for(engine, "connect")
        def be_patient(connection: psycopg.Connection[Any], _: Any) -> None:
            connection.execute("SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0")
            connection.commit()

        try:
            with engine.begin() as connection:
                yield connection
        except sqlalchemy.exc.DBAPIError as error:
            raise StoreUnavailable.at(self.name, error.orig) from None
        finally:
            engine.dispose()

    def inspect(self) -> migrate.Contents:
        with self.transaction(writes=False) as connection:
            return self.contents(connection)

    def contents(self, connection: sqlalchemy.Connection) -> migrate.Contents:
        tables = sqlalchemy.inspect(connection).get_table_names()
        return migrate.contents(connection.exec_driver_sql, tables, self.name)

    def continues(self, connection: sqlalchemy.Connection, file: Path) -> bool:
        """Tell whether this database has all of a SQLite file's work, by its newest history."""
        if not self.contents(connection).holds_work:
            return False
        last = migrate.last_history_entry(file)
        same = "SELECT 1 FROM moments WHERE id = %s AND thread_id = %s AND at = %s"
        return last is None or connection.exec_driver_sql(same, last).first() is not None

    def migrate(self, connection: sqlalchemy.Connection, copies: Path) -> None:
        """Bring the database to the current format, saving the old one in the folder `copies`.

        This holds the writers' lock, so the second of two gateways finds it done.
        """
        ask = connection.exec_driver_sql
        if (encoding := ask("SHOW server_encoding").scalar()) != "UTF8":
            raise ForgebotError(f"{self.name} holds {encoding}. Create it with ENCODING 'UTF8'.")
        found = self.contents(connection)
        if not found.is_current:
            if found.format:
                self.must_be_unused(connection)
                transfer.export(connection, found.format, migrate.copy_name(copies, found.format))
            migrate.upgrade(connection)
        if not ask(f"SELECT to_regnamespace('{JOBS_SCHEMA}')").scalar():
            connection.connection.cursor().execute(
                f"CREATE SCHEMA {JOBS_SCHEMA}; SET LOCAL search_path = {JOBS_SCHEMA};"
                f"{SchemaManager.get_schema()}; RESET search_path"
            )

    def must_be_unused(self, connection: sqlalchemy.Connection) -> None:
        """Raise an error if any gateway is running on this database."""
        claim = f"SELECT pg_try_advisory_xact_lock({PRESENCE_LOCK})"
        if not connection.exec_driver_sql(claim).scalar():
            raise ForgebotError(f"a gateway is running on {self.name}. Stop every gateway first.")

    def broadcast(self, connection: sqlalchemy.Connection, topics: Collection[str]) -> None:
        """Announce `topics` to the other gateways, provided that the transaction commits."""
        connection.exec_driver_sql(
            f"SELECT pg_notify('{CHANNEL}', each) FROM unnest(%(words)s::text[]) each",
            {"words": [f"{self.origin} {topic}" for topic in topics]},
        )
