"""Copies every row from one kind of database to the other, and checks that it has arrived."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import Connection, MetaData, Table, func, select

from forgebot.errors import ForgebotError
from forgebot.store import migrate

BATCH = 200


def storable(text: str) -> str:
    """Replace any NUL in `text`, which PostgreSQL cannot store."""
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


@contextmanager
def sqlite_file(path: Path) -> Iterator[Connection]:
    """Open one transaction on a SQLite file that nothing else is using."""
    url = sqlalchemy.URL.create("sqlite", database=str(path))
    engine = sqlalchemy.create_engine(url, hide_parameters=True)
    try:
        with engine.begin() as connection:
            yield connection
    except sqlalchemy.exc.DBAPIError as error:
        if error.orig.__class__.__module__ != "sqlite3":
            raise
        raise ForgebotError(f"{path}: {error.orig}") from None
    finally:
        engine.dispose()


def export(server: Connection, format: str, target: Path) -> None:
    """Copy a PostgreSQL database into a new SQLite file, which any gateway can restore."""
    with migrate.drafting(target) as draft, sqlite_file(draft) as file:
        migrate.upgrade(file, format)
        _empty(tables := _tables(file), file)
        for table in tables:
            _copy(table.name, server, file)


def load(file: Connection, server: Connection) -> int:
    """Replace the server's rows with the file's, and count them. Both must have the same format."""
    count, tables = 0, _tables(file)
    _empty(tables, server)
    for table in tables:
        count += _copy(table.name, file, server)
        if (serial := _reflected(table.name, server).autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, serial.name)
            server.execute(select(func.setval(sequence, func.max(serial))))
    return count


def _tables(file: Connection) -> list[Table]:
    """List the file's tables. A server's schema may also hold other people's."""
    (metadata := MetaData()).reflect(file)
    return [table for table in metadata.sorted_tables if table.name != "alembic_version"]


def _empty(tables: Sequence[Table], connection: Connection) -> None:
    """Delete every row, starting with the tables that refer to others."""
    for table in reversed(tables):
        connection.execute(table.delete())


def _reflected(name: str, connection: Connection) -> Table:
    return Table(name, MetaData(), autoload_with=connection)


def _copy(name: str, source: Connection, target: Connection) -> int:
    """Copy one table, check the copy against it, and return the number of rows."""
    original, copy = _reflected(name, source), _reflected(name, target)
    count = digest = 0
    for rows in _batches(source, original):
        target.execute(copy.insert(), rows)
        count, digest = count + len(rows), digest + _digest(rows)
    if digest != sum(map(_digest, _batches(target, copy))):
        raise ForgebotError(f"the copy of the table {name} differs from it, so nothing was kept")
    return count


def _batches(connection: Connection, table: Table) -> Iterator[list[dict[str, Any]]]:
    with connection.execute(table.select().execution_options(yield_per=BATCH)) as found:
        for rows in found.mappings().partitions():
            yield [{key: _plain(value) for key, value in row.items()} for row in rows]


def _plain(value: Any) -> Any:
    return storable(value) if isinstance(value, str) else value


def _digest(rows: Sequence[dict[str, Any]]) -> int:
    """Hash rows in any order, since the two kinds of database sort text differently."""
    hashes = (hashlib.sha256(repr(sorted(row.items())).encode()).digest() for row in rows)
    return sum(map(int.from_bytes, hashes))
