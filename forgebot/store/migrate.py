"""Brings a database to this release's format."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from forgebot.errors import ForgebotError

_WORK_TABLES = {"threads", "questions", "follow_ups", "events", "rule_jobs", "rooms"}


@dataclass(frozen=True)
class Contents:
    format: str | None
    """None for a database that has no tables of ours."""
    is_current: bool = False
    threads: int = 0
    holds_work: bool = False
    """Whether it has more than a gateway writes by merely running."""


def alembic_config(connection: sqlalchemy.Connection | None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "forgebot.store:migrations")
    return config


def migrate(engine: sqlalchemy.Engine, path: Path) -> None:
    with engine.begin() as connection:
        found = MigrationContext.configure(connection).get_current_revision()
        if found is not None:
            if _is_current(found, path):
                return
            copy_database(path, path.with_name(f"{path.name}.format-{found}"))
        command.upgrade(alembic_config(connection), "head")


def inspect(path: Path) -> Contents:
    """Changes nothing. Refuses a database that is damaged, or from a newer release."""
    with _opened(path) as db:
        if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise ForgebotError(f"{path} is damaged: {' '.join(verdict.split())}")
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchone():
            return Contents(None)
        [found] = db.execute("SELECT max(version_num) FROM alembic_version").fetchone()
        is_current = _is_current(found, path)
        [threads] = db.execute("SELECT count(*) FROM threads").fetchone()
        return Contents(found, is_current, threads, _holds_work(db))


def _holds_work(db: sqlite3.Connection) -> bool:
    names = {name for [name] in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    places = ["deliveries WHERE due_at IS NOT NULL", *names & _WORK_TABLES]
    return any(db.execute(f"SELECT 1 FROM {place} LIMIT 1").fetchone() for place in places)


def copy_database(source: Path, target: Path) -> None:
    """A consistent copy in one file, even while the gateway writes."""
    draft = target.with_name(f"{target.name}.draft")
    try:
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        with _opened(source) as original, closing(sqlite3.connect(draft)) as copy:
            try:
                original.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
            except sqlite3.Error as error:
                raise ForgebotError(f"cannot copy {source} to {target}: {error}") from None
        draft.replace(target)
    except OSError as error:
        raise ForgebotError(f"cannot copy {source} to {target}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)


def _is_current(found: str, path: Path) -> bool:
    scripts = ScriptDirectory.from_config(alembic_config(None))
    if found not in {script.revision for script in scripts.walk_revisions()}:
        raise ForgebotError(
            f"{path} has format {found}, from a newer release. "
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
        raise ForgebotError(f"{path}: {error}") from None
