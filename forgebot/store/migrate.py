"""Brings a database to this release's format."""

import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from forgebot.errors import ForgebotError


def alembic_config(connection: sqlalchemy.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "forgebot.store:migrations")
    return config


def migrate(engine: sqlalchemy.Engine, path: Path) -> None:
    with engine.begin() as connection:
        config = alembic_config(connection)
        scripts = ScriptDirectory.from_config(config)
        found = MigrationContext.configure(connection).get_current_revision()
        if found == scripts.get_current_head():
            return
        if found is not None:
            if found not in {script.revision for script in scripts.walk_revisions()}:
                raise ForgebotError(
                    f"{path} has format {found}, from a newer release. "
                    "Upgrade forgebot, or restore a backup."
                )
            copy_database(path, path.with_name(f"{path.name}.format-{found}"))
        command.upgrade(config, "head")


def copy_database(source: Path, target: Path) -> None:
    """A consistent copy, even while the gateway writes."""
    target.touch(mode=0o600)
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)
