import asyncio
import sqlite3
import stat
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy.dialects import postgresql
from sqlalchemy.schema import CreateTable
from sqlmodel import delete, select, update

from forgebot.app.schema import METADATA
from forgebot.store.database import KEPT_WAL_BYTES, Database, StoreUnavailable
from forgebot.store.lookups import row_with
from forgebot.store.tables import FlagRow


@pytest.mark.both_databases
async def test_the_migrations_make_the_tables_that_the_code_expects(open_database):
    def differences(session):
        return compare_metadata(MigrationContext.configure(session.connection()), METADATA)

    assert await open_database().read(differences) == []


def test_the_file_is_private(tmp_path):
    with closing(Database(tmp_path / "data")) as db:
        assert stat.S_IMODE(db.path.stat().st_mode) == 0o600


def test_times_keep_their_precision_on_postgresql():
    for table in METADATA.sorted_tables:
        statement = str(CreateTable(table).compile(dialect=postgresql.dialect()))
        assert " FLOAT" not in statement


@pytest.mark.both_databases
async def test_only_a_commit_wakes(open_database):
    woken = []

    def change(tx, fail):
        tx.add(FlagRow(name=f"failed: {fail}", value=""))
        tx.flush()
        tx.wake(f"failed: {fail}")
        assert not fail

    db = open_database(lambda key, at: woken.append(key))
    with pytest.raises(AssertionError):
        await db.write(lambda tx: change(tx, True))
    await db.write(lambda tx: change(tx, False))
    assert woken == ["failed: False"]
    assert await db.read(lambda s: s.get(FlagRow, "failed: True")) is None


@pytest.mark.both_databases
async def test_writers_take_turns_and_a_reader_sees_one_moment(open_database):
    def count_up(tx):
        row = tx.get_one(FlagRow, "count")
        row.value = str(int(row.value) + 1)

    def twice(session):
        return [session.exec(select(FlagRow.value)).one() for _ in range(2)]

    first, second = open_database(), open_database()
    await first.write(lambda tx: tx.add(FlagRow(name="count", value="0")))
    writing = asyncio.gather(*(db.write(count_up) for db in [first, second] * 50))
    while not writing.done():
        assert len(set(await first.read(twice))) == 1
    await writing
    assert await second.read(twice) == ["100", "100"]


def test_a_damaged_file_is_named_and_left_alone(tmp_path):
    (tmp_path / "forgebot.sqlite3").write_text("not a database, but long enough to be read")
    with pytest.raises(StoreUnavailable, match=r"forgebot\.sqlite3: file is not a database"):
        Database(tmp_path)
    assert (tmp_path / "forgebot.sqlite3").read_text().startswith("not a database")


async def test_a_commit_is_synced_and_a_reader_cannot_write(tmp_path):
    def settings(session):
        ask = session.connection().exec_driver_sql
        return [ask(f"PRAGMA {name}").scalar() for name in ("journal_mode", "synchronous")]

    with closing(Database(tmp_path)) as db:
        assert await db.write(settings) == ["wal", 2]
        with pytest.raises(StoreUnavailable, match="readonly"):
            await db.read(lambda s: s.exec(delete(FlagRow)))


async def test_the_log_shrinks_after_a_long_read(tmp_path):
    def put(name, size=0):
        return db.write(lambda tx: tx.add(FlagRow(name=name, value="x" * size)))

    with closing(Database(tmp_path)) as db, closing(sqlite3.connect(db.path)) as backup:
        log = tmp_path / "forgebot.sqlite3-wal"
        backup.execute("BEGIN").execute("SELECT count(*) FROM flags").fetchall()
        for name in "abc":
            await put(name, KEPT_WAL_BYTES // 2)
        assert log.stat().st_size > KEPT_WAL_BYTES
        backup.rollback()
        await put("makes the checkpoint")
        await put("starts the log again")
        assert log.stat().st_size <= KEPT_WAL_BYTES


@pytest.mark.both_databases
async def test_a_row_that_is_read_again_shows_the_transactions_own_changes(open_database):
    def change(tx):
        seen = [tx.get(FlagRow, "a")]
        tx.add(FlagRow(name="a", value="added"))
        seen.append(tx.get(FlagRow, "a").value)
        tx.exec(update(FlagRow).values(value=FlagRow.name + " changed"))
        seen.append(tx.get_one(FlagRow, "a").value)
        tx.merge(FlagRow(name="a", value="merged"))
        seen.append(row_with(tx, FlagRow, value="merged").name)
        tx.exec(delete(FlagRow))
        return [*seen, tx.get(FlagRow, "a")]

    assert await open_database().write(change) == [None, "added", "a changed", "a", None]
