"""Inspects and copies a database, and migrates it to this release's format."""

import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from forgebot.errors import ForgebotError, StoreUnavailable
from forgebot.store.columns import Row

DATABASE_NAME = "forgebot.sqlite3"


@dataclass(frozen=True)
class Contents:
    """A summary of what a database holds."""

    format: str | None
    """The Alembic revision, or None for a database that has no tables of ours."""
    is_current: bool = False
    threads: int = 0
    holds_work: bool = False
    """True if the database has more than a gateway writes by merely running."""


def alembic_config(connection: sqlalchemy.Connection | None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "forgebot.store:migrations")
    return config


def upgrade(connection: sqlalchemy.Connection, format: str = "head") -> None:
    """Run the migrations up to the revision `format`."""
    command.upgrade(alembic_config(connection), format)


def copy_name(data_dir: Path, format: str) -> Path:
    """Name the file in which a database is saved before it is migrated from `format`."""
    return data_dir / f"{DATABASE_NAME}.format-{format}"


def migrate(engine: sqlalchemy.Engine, path: Path) -> None:
    """Bring a SQLite database to the current format, saving a copy first if it has an older one."""
    with engine.begin() as connection:
        found = MigrationContext.configure(connection).get_current_revision()
        if found is not None:
            if _is_current(found, path):
                return
            copy_database(path, copy_name(path.parent, found))
        upgrade(connection)


def inspect(path: Path) -> Contents:
    """Summarise a SQLite file without changing it.

    Refuses a database that is damaged, or from a newer release.
    """
    with _opened(path) as db:
        _require_whole(db, path)
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        return contents(db.execute, [name for [name] in tables], path)


def require_whole(path: Path) -> None:
    """Read all of a SQLite file, and raise if it is damaged or has been emptied."""
    with _opened(path) as db:
        _require_whole(db, path)
        db.execute("SELECT version_num FROM alembic_version")


def _require_whole(db: sqlite3.Connection, path: Path) -> None:
    if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise ForgebotError(f"{path} is damaged: {' '.join(verdict.split())}")


def last_history_entry(path: Path) -> tuple[int, str, float] | None:
    """Return the id, thread and time of the newest history entry in a SQLite file."""
    with _opened(path) as db:
        latest = "SELECT id, thread_id, at FROM moments ORDER BY id DESC LIMIT 1"
        return next(db.execute(latest), None)


def contents(ask: Callable[[str], Any], tables: Collection[str], name: Path | str) -> Contents:
    """Summarise a database of either kind. `ask` runs a query, and `name` is for errors."""
    if "alembic_version" not in tables:
        return Contents(None)
    [found] = ask("SELECT max(version_num) FROM alembic_version").fetchone()
    is_current = _is_current(found, name)
    [threads] = ask("SELECT count(*) FROM threads").fetchone()
    # The tables that `forgebot.app.schema` has registered. An older format lacks some of them.
    with_work = {name for name, table in Row.metadata.tables.items() if table.info.get("work")}
    places = ["deliveries WHERE due_at IS NOT NULL", *with_work.intersection(tables)]
    holds_work = any(ask(f"SELECT 1 FROM {place} LIMIT 1").fetchone() for place in places)
    return Contents(found, is_current, threads, holds_work)


def copy_database(source: Path, target: Path) -> None:
    """Write a consistent copy of a SQLite database to one file, even while the gateway writes."""
    with (
        drafting(target) as draft,
        _opened(source) as original,
        closing(sqlite3.connect(draft)) as copy,
    ):
        try:
            original.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.Error as error:
            raise ForgebotError(f"cannot copy {source} to {target}: {error}") from None


@contextmanager
def drafting(target: Path) -> Iterator[Path]:
    """Yield a private file to fill, and rename it to `target` only once it is whole."""
    draft = target.with_name(f"{target.name}.draft")
    try:
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        yield draft
        draft.replace(target)
    except OSError as error:
        raise ForgebotError(f"cannot copy the database to {target}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)


def _is_current(found: str, name: Path | str) -> bool:
    """Tell whether `found` is the newest revision, and refuse one that this release lacks."""
    scripts = ScriptDirectory.from_config(alembic_config(None))
    if found not in {script.revision for script in scripts.walk_revisions()}:
        raise ForgebotError(
            f"{name} has format {found}, from a newer release. "
            "Upgrade forgebot, or restore a backup."
        )
    return found == scripts.get_current_head()


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        # This mode never creates a file, and falls back to reading where it may not write.
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)) as db:
            yield db
    except sqlite3.Error as error:
        raise StoreUnavailable.at(path, error) from None
