"""`db copy`, and backup and restore on PostgreSQL."""

import os
import pwd
import sqlite3
import time
from contextlib import closing

import pytest
from sqlalchemy.exc import DataError

from forgebot.app.upkeep import backups
from forgebot.app.upkeep.data_folder import as_owner_of
from forgebot.config.load import load
from forgebot.errors import ForgebotError
from forgebot.ops.doctor import machine
from forgebot.store import migrate
from forgebot.store.database import DATABASE_NAME, Database, postgres_at
from forgebot.store.tables import HistoryRow
from tests.support.postgres import PASSWORD
from tests.web import stage


def test_an_installation_moves_to_postgresql_with_a_run_alive(bot, postgres, tmp_path):
    bot.script("await move; echo Moved.")
    bot.start()
    bot.status(running := bot.ask(), "Running")
    threads = bot.state()["threads"]
    bot.stop_gateway()

    bot.config["server"]["database_url"] = url = postgres.create()
    bot.write_config()
    copied = bot.forgebot("db", "copy", url)
    assert "read each back" in copied.stdout, copied.stderr
    assert PASSWORD not in copied.stdout
    bot.start_gateway()
    assert bot.state()["threads"] == threads
    bot.release("move")
    assert bot.done(running) == "Moved."

    assert backups.back_up(load(bot.config_path), bot.config_path, tmp_path / "saved") == 1
    with pytest.raises(ForgebotError, match="a gateway is running on /"):
        backups.copy_to(postgres_at(url), bot.private / "data", replace=True)
    elsewhere = stage.settings(tmp_path / "elsewhere", database_url=url)
    with pytest.raises(ForgebotError, match="Stop every gateway"):
        backups.restore(elsewhere, bot.config_path, tmp_path / "saved", replace=True)


@pytest.fixture
async def data_dir(tmp_path):
    with closing(Database(tmp_path / "data")) as db:
        rows = [row for n in range(250) for row in stage.thread(n, title=f"Ünï\0 {n} 🦀")]
        await db.write(lambda tx: tx.add_all(rows))
    return tmp_path / "data"


def test_every_row_arrives_whatever_its_text(data_dir, postgres):
    url = postgres.create()
    assert backups.copy_to(postgres_at(url), data_dir, replace=False).rows == 500
    last = "SELECT title FROM threads WHERE number = 249"
    assert postgres.sql(last, url) == [("Ünï\ufffd 249 🦀",)]


def test_a_copy_that_differs_is_not_kept(data_dir, postgres, tmp_path):
    server = postgres_at(url := postgres.create())
    Database(tmp_path / "new", server=server).close()
    postgres.sql("ALTER TABLE threads ALTER number TYPE real", url)
    with pytest.raises(ForgebotError, match="the copy of the table threads differs"):
        backups.copy_to(server, data_dir, replace=False)
    assert postgres.sql("SELECT count(*) FROM aliases", url) == [(0,)]


def test_what_is_replaced_can_be_restored(data_dir, postgres):
    server = postgres_at(postgres.create())
    backups.copy_to(server, data_dir, replace=False)
    with closing(sqlite3.connect(data_dir / DATABASE_NAME)) as db, db:
        db.execute("DELETE FROM threads WHERE number > 0")
    aside = backups.copy_to(server, data_dir, replace=True).set_aside
    assert (server.inspect().threads, migrate.inspect(aside / DATABASE_NAME).threads) == (1, 250)


def test_a_backup_of_postgresql_restores_to_either_kind(data_dir, postgres, tmp_path):
    (config := tmp_path / "forgebot.toml").touch()
    server = postgres_at(url := postgres.create())
    with pytest.raises(ForgebotError, match="Run `forgebot db copy` first"):
        Database(data_dir, server=server)
    backups.copy_to(server, data_dir, replace=False)
    shared = stage.settings(data_dir, database_url=url)
    backups.back_up(shared, config, saved := tmp_path / "saved")
    with pytest.raises(ForgebotError, match="already holds data"):
        backups.restore(shared, config, saved, replace=False)

    postgres.sql("DELETE FROM threads", url)
    backups.restore(shared, config, saved, replace=False, paused=True)
    assert "is sound. Threads: 250" in machine.check_postgres(url).text
    assert postgres.sql("SELECT value FROM flags WHERE name = 'paused'", url) == [("yes",)]
    backups.restore(stage.settings(tmp_path / "plain"), config, saved, replace=False)
    assert migrate.inspect(tmp_path / "plain" / DATABASE_NAME).threads == 250


def test_a_table_that_is_new_comes_along_and_ids_go_on(data_dir, postgres, tmp_path):
    server = postgres_at(url := postgres.create())
    Database(tmp_path / "new", server=server).close()
    postgres.sql("CREATE TABLE more (id serial PRIMARY KEY, yes boolean)", url)
    with closing(sqlite3.connect(data_dir / DATABASE_NAME)) as db, db:
        db.execute("CREATE TABLE more (id INTEGER PRIMARY KEY, yes BOOLEAN)")
        db.execute("INSERT INTO more VALUES (7, 1)")
    backups.copy_to(server, data_dir, replace=False)
    postgres.sql("INSERT INTO more (yes) VALUES (false)", url)
    assert postgres.sql("SELECT * FROM more ORDER BY id", url) == [(7, True), (8, False)]


async def test_no_gateway_leaves_work_behind_in_its_sqlite_file(data_dir, postgres, tmp_path):
    server = postgres_at(postgres.create())
    Database(tmp_path / "quicker", server=server).close()
    with pytest.raises(ForgebotError, match="holds data that postgresql"):
        Database(data_dir, server=server)
    for _ in range(2):
        with closing(Database(data_dir)) as db:
            later = HistoryRow(thread_id="t", run_id=None, at=time.time(), kind="state", text="")
            await db.write(lambda tx, row=later: tx.add(row))
        with pytest.raises(ForgebotError, match="holds data that postgresql"):
            Database(data_dir, server=server)
        backups.copy_to(server, data_dir, replace=True)
        Database(data_dir, server=server).close()


def test_root_acts_with_the_owners_home_where_libpq_looks_for_certificates(accounts, public_tmp):
    owner, before = accounts.user("owner"), os.path.expanduser("~")
    os.chown(public_tmp, owner.uid, owner.gid)
    with as_owner_of(public_tmp):
        assert os.environ["HOME"] == pwd.getpwuid(owner.uid).pw_dir
    assert os.environ["HOME"] == before


async def test_the_server_notices_a_dead_gateway_and_a_bad_value_is_no_outage(postgres, tmp_path):
    with closing(Database(tmp_path, server=postgres_at(postgres.create()))) as db:

        async def ask(sql):
            return await db.write(lambda tx: tx.connection().exec_driver_sql(sql).scalar())

        assert await ask("SHOW tcp_keepalives_idle") == "4"
        with pytest.raises(DataError):
            await ask("SELECT 3000000000::integer")
