"""Copies one conversation between two of OpenCode's databases, which hold all of an account's."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from forgebot_agents.sandbox import run_files

MAX_BYTES = 1024**3
VERSION_TABLES = ("migration", "data_migration", "__drizzle_migrations")
SESSION_COLUMNS = ("session_id", "aggregate_id")


def bring_in(session: str, shared: Path, sealed: Path, workspace: Path) -> None:
    """Copy a conversation into a sealed home's database. Raises OSError."""
    run_files.reading(shared).close()
    with _private_copy(sealed) as copy:
        _copy_rows(session, shared, copy, workspace)
        for suffix in ("-wal", "-shm"):
            Path(f"{sealed}{suffix}").unlink(missing_ok=True)
        with copy.open("rb") as old, run_files.replacing(sealed) as new:
            shutil.copyfileobj(old, new)


def hand_back(session: str, sealed: Path, shared: Path, workspace: Path) -> None:
    """Copy a conversation out of a sealed home's database. Raises OSError."""
    if shared.is_symlink():
        raise OSError(f"{shared} is a link")
    with _private_copy(sealed) as copy:
        _copy_rows(session, copy, shared, workspace)


@contextmanager
def _private_copy(database: Path) -> Iterator[Path]:
    """Copy a run's database out of its reach, since SQLite obeys the files that lie beside one."""
    with tempfile.TemporaryDirectory(dir=database.parent.parent) as folder:
        for name in (database.name, f"{database.name}-wal"):
            with suppress(FileNotFoundError), run_files.reading(database.with_name(name)) as old:
                if os.fstat(old.fileno()).st_size > MAX_BYTES:
                    raise OSError(f"{name} is too large")
                with Path(folder, name).open("xb") as new:
                    shutil.copyfileobj(old, new)
        yield Path(folder, database.name)


def _copy_rows(session: str, source: Path, target: Path, workspace: Path) -> None:
    try:
        with closing(sqlite3.connect(target, isolation_level=None)) as db:
            db.execute("PRAGMA trusted_schema = OFF")
            db.execute("ATTACH ? AS source", [str(source)])
            db.execute("BEGIN")
            tables = _columns(db, "source")
            if not db.execute("SELECT 1 FROM source.session WHERE id = ?", [session]).fetchall():
                return
            if not _columns(db, "main"):
                _copy_schema(db, tables)
            _copy_session(db, tables, session, str(workspace))
            db.execute("COMMIT")
    except (sqlite3.Error, KeyError) as error:
        raise OSError(f"OpenCode's database could not be copied: {error}") from error


def _columns(db: sqlite3.Connection, schema: str) -> dict[str, list[str]]:
    """Return the columns of each plain table. Every name is safe to put into a statement."""
    plain = "type = 'table' AND sql LIKE 'CREATE TABLE%' AND name NOT LIKE 'sqlite%'"
    tables = db.execute(f"SELECT name FROM {schema}.sqlite_master WHERE {plain}").fetchall()
    describe = "SELECT name FROM pragma_table_info(?, ?)"
    return {
        table: [name for (name,) in db.execute(describe, [table, schema]) if name.isidentifier()]
        for (table,) in tables
        if table.isidentifier()
    }


def _copy_schema(db: sqlite3.Connection, tables: dict[str, list[str]]) -> None:
    listing = "SELECT tbl_name, sql FROM source.sqlite_master WHERE type = ? AND sql LIKE 'CREATE%'"
    for kind in ("table", "index"):
        for table, statement in db.execute(listing, [kind]).fetchall():
            if table in tables:
                db.execute(statement)
    for table in tables.keys() & VERSION_TABLES:
        db.execute(f'INSERT INTO main."{table}" SELECT * FROM source."{table}"')


def _copy_session(
    db: sqlite3.Connection, tables: dict[str, list[str]], session: str, workspace: str
) -> None:
    known = _columns(db, "main")

    def insert(table: str, condition: str) -> int:
        names = ", ".join(f'"{name}"' for name in known[table] if name in tables[table])
        rows = f'SELECT {names} FROM source."{table}" WHERE {condition}'
        statement = f'INSERT OR IGNORE INTO main."{table}" ({names}) {rows}'
        return db.execute(statement, [session]).rowcount

    for table in tables.keys() & known.keys():
        keys = ["id"] if table == "session" else [c for c in SESSION_COLUMNS if c in known[table]]
        if keys:
            db.execute(f'DELETE FROM main."{table}" WHERE {keys[0]} = ?', [session])
            insert(table, f"{keys[0]} = ?")
    db.execute("UPDATE main.session SET directory = ? WHERE id = ?", [workspace, session])
    its_project = "id = (SELECT project_id FROM main.session WHERE id = ?)"
    if insert("project", its_project):
        # All threads of a repository share the row, which lists their folders.
        change = f"UPDATE main.project SET worktree = ?, sandboxes = '[]' WHERE {its_project}"
        db.execute(change, [workspace, session])
