import asyncio
import sqlite3
import time
from contextlib import closing

import sqlalchemy
from alembic import command

from forgebot.app.upkeep import history
from forgebot.store import migrate
from forgebot.store.database import DATABASE_NAME, Database
from tests.web import stage


async def test_a_secret_opens_its_room_and_nothing_else(rig, secret, ann):
    stranger = rig.stranger()
    assert await stranger.refused("get_room_state") == "not_joined"
    assert await stranger.refused("get_room_state", sessionId=secret) == "not_joined"
    for wrong in (secret[:-1], stage.ADMIN, ""):
        assert (
            await stranger.refused("join_session", sessionId=wrong, agentName="X") == "bad_session"
        )
    for name in ("Overseer", "all", "issue-1", "issue-1 2", "job-x", "", "a\n#1 b: c"):
        assert (
            await stranger.refused("join_session", sessionId=secret, agentName=name) == "bad_input"
        )
    for path in ("/v1/state", "/v1/rooms/team", "/rooms/team"):
        response = await rig.http.get(path, headers={"Authorization": f"Bearer {secret}"})
        assert response.status_code == 401
    await rig.stop()
    stored = rig.gateway.db.path.read_bytes()
    assert b"model-a" in stored
    assert secret.encode() not in stored
    assert ann.caller.key.encode() not in stored


async def test_one_room_never_sees_another(rig, secret, ann, bob):
    await ann.claim_files(paths=["a"])
    task = (await ann.create_task(title="private"))["task"]["id"]
    note = (await ann.record_note(kind="issue", title="private"))["note"]["id"]
    asked = await ann.request_approval(action="deploy", details="private", maxWaitMs=0)
    handoff = (await bob.request_handoff(path="a"))["handoffId"]
    eve = await rig.join(other := await rig.create("other"), "Ann")
    assert "private" not in eve.text
    assert (await eve.claim_files(paths=["a"]))["granted"]
    assert (await eve.claim_next_task())["task"] is None
    for tool, given in {
        "update_task": {"taskId": task},
        "resolve_note": {"noteId": note},
        "cancel_handoff": {"handoffId": handoff},
        "request_approval": {"approvalId": asked["approvalId"]},
    }.items():
        assert await eve.refused(tool, **given) == "not_found"
    assert await eve.refused("get_room_state", sessionId=secret) == "wrong_room"
    await ann.join_session(sessionId=other, agentName="Ann")
    assert ann.text.startswith("⚠ Room switch")
    assert "You are Ann 2" in ann.text
    assert (await bob.claim_files(paths=["a"]))["granted"]


async def test_a_namesake_takes_over_only_from_a_client_that_has_gone(rig, secret, ann):
    await ann.claim_files(paths=["a"])
    assert (await rig.join(f" `{secret}`\n", "ann")).name == "ann 2"
    await rig.calls.hang_up(ann.caller.key)
    again = await rig.join(secret, "Ann")
    assert "You hold: a" in again.text
    assert await ann.refused("release_files") == "not_joined"


async def test_pause_mute_remove_revoke_and_close(rig, secret, ann, bob):
    await bob.claim_files(paths=["b"])
    await rig.direct("pause")
    assert await ann.refused("claim_files", paths=["a"]) == "paused"
    assert "wait_for_update" in ann.text
    assert (await ann.wait_for_update())["status"] == "paused"
    await rig.direct("resume")
    await rig.direct("mute", member="ann")
    await ann.leave_session()
    await ann.join_session(sessionId=secret, agentName="Other")
    assert await ann.refused("send_message", text="hi") == "muted"
    await rig.direct("unmute", member="Other")
    await ann.send_message(text="hi")

    await bob.news()
    waiting = asyncio.create_task(bob.refused("wait_for_update"))
    await rig.until_listening()
    await rig.direct("remove", member="Bob Two")
    assert await waiting == "removed"
    assert await bob.refused("join_session", sessionId=secret, agentName="New") == "removed"
    assert (await ann.claim_files(paths=["b"]))["granted"]

    second = await rig.direct("secrets", label="laptop")
    cat = await rig.join(second["session_id"], "Cat")
    await rig.api("DELETE", f"/rooms/team/secrets/{second['secret_id']}")
    assert await cat.refused("read_messages") == "removed"
    given = {"sessionId": second["session_id"], "agentName": "Dan"}
    assert await rig.stranger().refused("join_session", **given) == "bad_session"

    await ann.request_approval(action="deploy", details="now", maxWaitMs=0)
    await rig.direct("close")
    state = await ann.get_room_state()
    assert (state["status"], state["claims"], state["approvals"]) == ("closed", [], [])
    assert await ann.refused("send_message", text="hi") == "closed"
    assert (await rig.http.post("/v1/rooms/team/resume")).status_code == 409
    await rig.create()
    assert (await rig.http.post("/v1/rooms", json={"name": "Team"})).status_code == 409
    assert (await rig.http.post("/v1/rooms", json={"name": "a/b"})).status_code == 400


async def test_an_approval_is_a_question(rig, ann, bob):
    outcomes = {"approve": "approved", "reject": "rejected", "edit": "edited"}
    for choice, outcome in outcomes.items():
        asked = await ann.request_approval(action="deploy", details="v2", files=["a"], maxWaitMs=0)
        again = await ann.request_approval(action="deploy", details="v2", files=["a"], maxWaitMs=0)
        assert (again, asked["status"]) == (asked, "pending")
        assert await bob.refused("request_approval", approvalId=asked["approvalId"]) == "not_yours"
        waiting = asyncio.create_task(ann.request_approval(approvalId=asked["approvalId"]))
        [question] = (await rig.api("GET", "/questions"))["questions"]
        answer = {"choice": choice, "text": "staging first"}
        await rig.api("POST", f"/questions/{question['id']}/answer", answer)
        assert (await waiting)["status"] == outcome
    assert (await waiting)["instruction"] == "staging first"
    assert await ann.refused("request_approval", action="deploy") == "bad_input"


async def test_agents_know_whether_someone_who_can_decide_is_watching(rig, ann):
    async def overseer():
        return (await ann.get_room_state())["overseer"]

    viewer = {"Authorization": f"Bearer {stage.VIEWER}"}
    page = await rig.http.get("/rooms/team", headers=viewer)
    assert ("model-a" in page.text, "Pause" in page.text) == (True, False)
    assert (await rig.http.post("/rooms/team/pause", headers=viewer)).status_code == 403
    assert not (await overseer())["watching"]
    await rig.http.get("/rooms/team")
    await ann.send_message(text="hi")
    assert (await overseer()).items() >= {"watching": True, "messagesBehind": 1}.items()


async def test_everything_survives_a_restart_and_retention_takes_only_the_past(rig, ann, bob):
    await ann.claim_files(paths=["a"])
    await ann.create_task(title="task", claim=True)
    await ann.record_note(kind="decision", title="note")
    await bob.request_handoff(path="a")
    await bob.request_approval(action="deploy", details="v2", maxWaitMs=0)
    await rig.join(await rig.create("old"), "Cat")
    await rig.direct("close", room="old")
    await rig.direct("pause")
    before = await rig.api("GET", "/rooms/team")
    await rig.start()
    assert await rig.api("GET", "/rooms/team") == before
    assert len((await ann.get_room_state())["interrupts"]) == 2

    gone = await rig.gateway.db.write(lambda tx: history.forget(tx, time.time() + 1))
    assert (gone["closed_rooms"], gone["room_messages"]) == (1, before["latestSeq"] + 2)
    after = await ann.get_room_state()
    assert after["messages"] == []
    assert all(after[part] for part in ("claims", "tasks", "notes", "handoffs", "approvals"))


def test_a_database_of_the_first_format_gains_rooms_and_keeps_its_rows(tmp_path):
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path / DATABASE_NAME}")
    with engine.begin() as connection:
        command.upgrade(migrate.alembic_config(connection), "0001")
        connection.exec_driver_sql("INSERT INTO flags VALUES ('mine', 'kept')")
    engine.dispose()
    Database(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / DATABASE_NAME)) as db:
        found = db.execute("SELECT value, (SELECT count(*) FROM rooms) FROM flags").fetchall()
    assert found == [("kept", 0)]


async def test_a_name_passes_to_another_secret_without_what_was_its_bearers(rig, secret, ann):
    seq = (await ann.send_message(text="mine"))["seq"]
    await ann.leave_session()
    other = await rig.join((await rig.direct("secrets"))["session_id"], "Ann")
    assert other.name == "Ann"
    assert await other.refused("edit_message", seq=seq, text="forged") == "not_yours"


async def test_a_numbered_namesake_comes_back_to_its_own_claims(rig, secret, ann):
    second = await rig.join(secret, "Ann")
    await second.claim_files(paths=["a"])
    await rig.calls.hang_up(second.caller.key)
    again = await rig.join(secret, "Ann")
    assert (again.name, "You hold: a" in again.text) == ("Ann 2", True)
