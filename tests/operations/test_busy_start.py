"""A gateway that starts while someone else holds its database's lock."""

import asyncio
import signal
import sqlite3
from contextlib import ExitStack, closing, contextmanager

import psycopg
import pytest
from structlog.testing import capture_logs

from forgebot.app import serving
from forgebot.config.load import load
from forgebot.engine import Engine
from forgebot.errors import StoreBusy, StoreUnavailable
from forgebot.ops.demo.gitea import free_port
from forgebot.store import database, flags
from forgebot.store.database import Database
from forgebot.store.postgres import WRITER_LOCK
from tests.support.waiting import PATIENCE, eventually, until

WAITING = "waiting for the database"


def write_config(folder, database_url=None):
    """Nothing listens at the addresses of its forge and its bridge, which a start does not need."""
    (path := folder / "forgebot.toml").write_text(f"""
        [server]
        listen = "127.0.0.1:{free_port()}"
        internal_listen = "127.0.0.1:{free_port()}"
        data_dir = "{folder}/data"
        {f'database_url = "{database_url}"' if database_url else ""}
        [hosts.local]
        socket = "{folder}/bridge.sock"
        [forges.home]
        kind = "gitea"
        url = "http://127.0.0.1:{free_port()}"
        token = "t0ken"
        allowed_users = ["alice"]
        allowed_repos = ["alice/*"]
    """)
    return path


@contextmanager
def locked(folder, database_url=None):
    if database_url:
        with psycopg.connect(database_url) as other:
            other.execute(f"SELECT pg_advisory_xact_lock({WRITER_LOCK})")
            yield
    else:
        path = folder / "data" / database.DATABASE_NAME
        with closing(sqlite3.connect(path, timeout=PATIENCE)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield


@pytest.mark.both_databases
def test_a_start_waits_says_so_and_can_be_ended(installed, tmp_path, open_database, database_url):
    open_database()
    command = [installed.bin / "forgebot", "-c", write_config(tmp_path, database_url), "serve"]

    @contextmanager
    def started(log):
        with log.open("wb") as file:
            options = {"stdout": file, "stderr": file, "env": installed.env()}
            process = installed.launcher.start(command, cwd="/", **options)

        def has_logged(text):
            assert process.poll() is None, log.read_text()
            return text in log.read_text()

        try:
            until(lambda: has_logged(WAITING), "the wait")
            yield process, has_logged
        finally:
            process.kill()
            process.wait()

    with ExitStack() as lock:
        lock.enter_context(locked(tmp_path, database_url))
        with started(tmp_path / "ended.log") as (process, _):
            process.terminate()
            assert process.wait(PATIENCE) == -signal.SIGTERM
        with started(tmp_path / "patient.log") as (process, has_logged):
            assert not has_logged("listening")
            lock.close()
            until(lambda: has_logged("listening"), "the start")


async def test_every_write_of_a_start_waits(tmp_path, monkeypatch):
    """Each write meets a lock, which is lifted only once the gateway has said that it waits."""
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.01)
    write, waited = Database.write, []

    class Started(Exception):
        pass

    def create_app(gateway):
        raise Started

    async def hold(lock):
        with lock:
            before = waits()
            await eventually(lambda: waits() > before, "the wait")

    async def write_against_a_lock(db, change):
        (lock := ExitStack()).enter_context(locked(tmp_path))
        holding = asyncio.create_task(hold(lock))
        await asyncio.sleep(0)
        result = await write(db, change)
        waited.append(await holding)
        return result

    def waits():
        return sum(entry["event"] == WAITING for entry in logs)

    monkeypatch.setattr(Database, "write", write_against_a_lock)
    monkeypatch.setattr(Engine, "wake", lambda *_: None)  # Only the start itself writes.
    monkeypatch.setattr(serving.web, "create", create_app)
    settings = load(write_config(tmp_path))
    with capture_logs() as logs, pytest.raises(Started):
        await serving.serve(settings)
    assert len(waited) >= 3


async def test_only_the_starting_task_waits_and_only_until_it_has_started(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.01)
    with closing(Database(tmp_path / "data")) as db, locked(tmp_path):
        with db.waiting_while_busy(), pytest.raises(StoreBusy):
            await asyncio.create_task(db.write(flags.is_paused))
        with pytest.raises(StoreBusy):
            await db.write(flags.is_paused)


async def test_what_waiting_cannot_mend_is_refused_at_once(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / database.DATABASE_NAME).write_text("not a database, but long enough")
    with capture_logs() as logs, pytest.raises(StoreUnavailable, match="not a database"):
        await serving.serve(load(write_config(tmp_path)))
    assert WAITING not in str(logs)
