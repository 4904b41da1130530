"""An upgrade copies the database first, and a downgrade leaves it alone."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import insert

from forgebot.errors import ForgebotError
from forgebot.store import migrate, migrations, transfer
from forgebot.store.database import DATABASE_NAME, Database, open_sqlite, postgres_at
from forgebot.store.tables import ForgeRow, ThreadRow
from tests.web import stage

NEXT = """
from alembic import op
revision, down_revision = "next", "{head}"
def upgrade():
    op.execute("UPDATE flags SET value = 'migrated'")
    op.execute("{statement}")
"""


def value_in(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT value FROM flags").fetchone()[0]


@pytest.fixture
def database(tmp_path):
    Database(tmp_path / "data").close()
    path = tmp_path / "data" / DATABASE_NAME
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO flags VALUES ('mine', 'original')")
    return path


@pytest.fixture
def next_release(database, tmp_path, monkeypatch):
    """Installs a release with one more migration. Gives the name of the copy that it will make."""
    head, scripts, usual = (
        migrate.inspect(database).format,
        tmp_path / "next",
        migrate.alembic_config,
    )

    def config(connection):
        made = usual(connection)
        made.set_main_option("script_location", str(scripts))
        return made

    def install(statement):
        shutil.copytree(Path(migrations.__file__).parent, scripts)
        (scripts / "versions/next.py").write_text(NEXT.format(head=head, statement=statement))
        monkeypatch.setattr(migrate, "alembic_config", config)
        return database.with_name(f"{DATABASE_NAME}.format-{head}")

    return install


def test_a_database_of_the_first_format_opens_whole(tmp_path):
    path = tmp_path / DATABASE_NAME
    engine = open_sqlite(path, writes=True)
    with engine.begin() as connection:
        command.upgrade(migrate.alembic_config(connection), "0001")
        connection.exec_driver_sql("INSERT INTO flags VALUES ('mine', 'original')")
    engine.dispose()
    Database(tmp_path).close()
    with (
        closing(sqlite3.connect(f"{path}.format-0001")) as old,
        closing(sqlite3.connect(path)) as new,
    ):
        rows = {line for line in old.iterdump() if line.startswith("INSERT")}
        assert rows - set(new.iterdump()) == {"""INSERT INTO "alembic_version" VALUES('0001');"""}
    assert value_in(path) == "original"
    assert migrate.inspect(path).is_current


def test_a_start_on_the_same_release_makes_no_copy(database):
    Database(database.parent).close()
    assert list(database.parent.iterdir()) == [database]


def test_an_upgrade_copies_first_and_the_old_release_refuses_the_result(
    database, next_release, monkeypatch
):
    copy = next_release("CREATE TABLE more (id)")
    assert not migrate.inspect(database).is_current
    Database(database.parent).close()
    assert (value_in(copy), value_in(database)) == ("original", "migrated")
    assert copy.stat().st_mode & 0o077 == 0

    monkeypatch.undo()
    before = database.read_bytes()
    with pytest.raises(ForgebotError, match="format next, from a newer release"):
        Database(database.parent)
    assert database.read_bytes() == before
    assert migrate.inspect(copy).is_current


def test_a_migration_that_fails_changes_nothing(database, next_release):
    next_release("DROP TABLE missing")
    with pytest.raises(ForgebotError, match="no such table"):
        Database(database.parent)
    assert value_in(database) == "original"


def test_with_no_copy_there_is_no_migration(database, next_release):
    next_release("CREATE TABLE more (id)").mkdir()
    with pytest.raises(ForgebotError, match="cannot copy"):
        Database(database.parent)
    assert value_in(database) == "original"


def test_on_postgresql_too_an_upgrade_copies_first(database, next_release, postgres):
    url = postgres.create()
    Database(database.parent, server=postgres_at(url)).close()
    postgres.sql("INSERT INTO flags VALUES ('mine', 'on the server')", url)
    copy = next_release("CREATE TABLE more (id integer)")
    Database(database.parent, server=postgres_at(url)).close()
    assert value_in(copy) == "on the server"
    assert postgres.sql("SELECT value FROM flags", url) == [("migrated",)]


@pytest.mark.both_databases
async def test_the_first_releases_data_opens_whole(tmp_path, database_url, open_database):
    (data_dir := tmp_path / "data").mkdir()
    with (
        postgres_at(database_url).transaction(writes=True)
        if database_url
        else transfer.sqlite_file(data_dir / DATABASE_NAME)
    ) as old:
        migrate.upgrade(old, "0001")
        old.exec_driver_sql("INSERT INTO forges (name, first_start, error) VALUES ('a', 1.5, '')")
        old.execute(insert(ThreadRow), [(thread := stage.thread(1)[0]).model_dump()])
    db = open_database()
    assert await db.read(lambda s: s.get_one(ForgeRow, "a").first_start) == 1.5
    assert await db.read(lambda s: s.get_one(ThreadRow, "t1").model_dump()) == thread.model_dump()
    assert migrate.inspect(migrate.copy_name(data_dir, "0001")).threads == 1
