"""Probes, problems and `doctor` tell when the database, or a forge's name, has gone."""

from contextlib import closing

import pytest

from forgebot.ops.doctor import machine
from forgebot.store import soundness
from forgebot.store.tables import ForgeRow, InboundEventRow, PostRow
from forgebot.web import probes
from tests.support.waiting import PATIENCE
from tests.web import stage


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(probes, "FRESH_SECONDS", 0)
    monkeypatch.setattr(soundness, "REST_FACTOR", 0)
    monkeypatch.setattr(soundness, "ANSWER_SECONDS", PATIENCE)


def delete(path):
    for each in path.parent.glob(f"{path.name}*"):
        each.unlink()


def replace(path):
    delete(path)
    path.touch()


def scribble(path):
    with path.open("r+b") as file:
        file.seek(20_000)
        file.write(b"garbage " * 9000)


@pytest.mark.parametrize("spoil", [delete, replace, scribble])
async def test_a_file_that_is_gone_or_damaged_is_not_ready(web, spoil):
    db = web.gateway.db
    (db.path.parent / "lock").touch()
    assert (await web.http.get("/readyz")).status_code == 200
    with closing(db._writer.raw_connection()) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    spoil(db.path)
    for path in ("/readyz", "/readyz/gateway"):
        assert (await web.http.get(path)).status_code == 503
    assert str(db.path) in web.gateway.soundness.last_fault()
    assert machine.check_database(db.path.parent).state == "broken"


@pytest.mark.both_databases
async def test_a_missing_table_is_not_ready(web):
    assert (await web.http.get("/readyz")).status_code == 200
    await web.gateway.db.write(lambda tx: tx.connection().exec_driver_sql("DROP TABLE posts"))
    assert (await web.http.get("/readyz")).status_code == 503


@pytest.mark.both_databases
async def test_what_is_owed_to_a_renamed_forge_is_a_problem(web):
    await web.add(
        [ForgeRow(name=name, first_start=0) for name in ("old", "settled")],
        stage.thread(1, forge="old"),
        [PostRow(key="k", thread_id="t1", place=b"", owed_since=0, due_at=0)],
        [InboundEventRow(forge="old", kind="", payload=b"", received_at=0, due_at=0)],
    )
    [problem] = (await web.get("/v1/state"))["problems"]
    assert problem["subject"] == "Forge old is not in the config"
    assert "owed: 1. Webhooks that are unread: 1." in problem["text"]
