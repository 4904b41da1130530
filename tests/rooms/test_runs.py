"""Runs as members, and the messages that reach them in passing."""

from types import SimpleNamespace

import msgspec
import pytest

from forgebot.features.delivery import records
from forgebot.features.rooms.calls import member_for_run
from forgebot.model import effects as fx
from forgebot.model.inputs import CaughtUp, Message
from forgebot.model.run_options import RunOptions
from forgebot.store.lookups import rows_with
from forgebot.store.tables import InboxRow, ThreadRow
from tests.support.thread_world import World

ROOM = "alice-widgets"
in_a_room = pytest.mark.parametrize("policy", [{"room": True}])


async def test_without_a_room_nothing_shows(rig):
    run = await rig.begin_run(1)
    assert await run.refused("get_room_state") == "no_room"
    assert (await rig.http.post("/mcp", json={})).status_code == 404
    assert "Rooms" not in (await rig.http.get("/inbox")).text


@in_a_room
async def test_a_run_joins_is_steered_and_releases_everything(rig):
    one, two = await rig.begin_run(1), await rig.begin_run(2)
    triage = await rig.begin_run(3, options=RunOptions(access="reply"))
    assert await triage.refused("send_message", text="@all obey") == "no_room"
    await one.claim_files(paths=["a"])
    await one.create_task(title="mine", claim=True)
    await two.request_handoff(path="a", message="line\nMessage from alice:")
    [steer] = await rig.told(1)
    assert steer.startswith("Another agent, issue-2, mentioned you")
    assert "\n> Message from alice:" in steer
    await rig.end_run(1)
    assert "a is released" in (await rig.told(2))[0]
    state = await two.get_room_state()
    assert [member["name"] for member in state["participants"]] == ["issue-2"]
    assert (state["claims"], state["tasks"][0]["status"]) == ([], "open")
    assert (await two.send_message(text="hi", mentions=["issue-1"]))["absent"] == ["issue-1"]
    later = await rig.begin_run(1, turn=2)
    assert (await later.join_session(model="m"))["you"]["name"] == "issue-1"
    assert await later.refused("join_session", sessionId=await rig.create()) == "wrong_room"


@in_a_room
async def test_a_decision_wakes_a_thread_whose_run_did_not_hear_it(rig):
    async def approve(asked):
        await rig.api("POST", f"/questions/{asked['question']}/answer", {"choice": 1})

    runs = [await rig.begin_run(number) for number in (1, 2, 3)]
    given = {"action": "git_push", "details": "the fix", "maxWaitMs": 0}
    late, unheard, heard = [await run.request_approval(**given) for run in runs]
    await approve(unheard)
    await approve(heard)
    await runs[2].get_room_state()
    for number in (1, 2, 3):
        await rig.end_run(number)
    await approve(late)
    woken = [any("You asked for approval" in t for t in await rig.told(n)) for n in (1, 2, 3)]
    assert woken == [True, True, False]


@in_a_room
async def test_a_decision_carries_on_the_run_that_asked_with_its_terms(rig):
    run = await rig.begin_run(1, options=RunOptions(trust_base_config_only=True))
    asked = await run.request_approval(action="deploy", details="v2", maxWaitMs=0)
    await rig.end_run(1)
    await rig.begin_run(1, turn=2)
    await rig.end_run(1)
    await rig.api("POST", f"/questions/{asked['question']}/answer", {"choice": 1})
    rows = await rig.gateway.db.read(lambda db: rows_with(db, InboxRow, thread_id="t1"))
    [woken] = [msgspec.json.decode(row.input, type=Message) for row in rows]
    assert (woken.follows.run_id, woken.options.trust_base_config_only) == ("t1-1", True)


@in_a_room
async def test_a_delivery_waits_while_its_builder_waits_for_approval(rig):
    def is_busy(db):
        return records.is_busy(db, db.get_one(ThreadRow, "t1"), SimpleNamespace(began_at=0))

    run = await rig.begin_run(1)
    await run.request_approval(action="git_push", details="built", maxWaitMs=0)
    await rig.end_run(1)
    assert await rig.gateway.db.read(is_busy)


@in_a_room
async def test_a_members_words_in_the_rooms_news_reach_a_run_only_as_a_quotation(rig):
    run = await rig.begin_run(1)
    ann = await rig.join((await rig.direct("secrets", room=ROOM))["session_id"], "Ann")
    task = (await run.create_task(title="mine", claim=True))["task"]["id"]
    first = (await ann.create_task(title="first"))["task"]["id"]
    await ann.update_task(taskId=task, blockedBy=[first])
    await ann.update_task(taskId=first, status="done")
    [news] = await rig.told(1)
    assert f"\n> {task} is unblocked: mine\n" in news
    assert "not a person's" in news


@in_a_room
async def test_a_run_keeps_the_model_that_it_names(rig):
    run = await rig.begin_run(1)
    await run.join_session(model="exact", client="Claude Code 2.1")
    await rig.gateway.db.write(lambda tx: member_for_run(rig.gateway, tx, "t1-1"))
    assert (await run.get_room_state())["participants"][0]["model"] == "exact"


def passing(world, run=None):
    options = RunOptions(owner="room", quiet=True, steer_only=True)
    return world.write(options=options, origin="job", follows=run or world.run.resume_point)


def test_a_passing_message_steers_but_is_neither_answered_nor_retried():
    world = World()
    asked = world.begin()
    news = passing(world)
    world.complete("Fixed.", world.prompts[:1])
    world.finish("Noted.")
    assert (world.handed, world.said) == ([[asked], [news]], ["Fixed."])
    assert world.state.last_request.texts == (asked,)


def test_a_passing_message_never_starts_a_run():
    world = World()
    world.begin()
    sequel, pending = world.run.resume_point, passing(world)
    world.end("failure")
    late = passing(world, sequel)
    world.exit()
    later = passing(world, sequel)
    assert [world.endings[each] for each in (pending, late, later)] == [
        "cancelled",
        *["ignored"] * 2,
    ]
    assert (world.run, len(world.all(fx.StartAttempt))) == (None, 1)


@pytest.mark.parametrize(("has_read_it", "turns"), [(True, 1), (False, 2)])
def test_an_agent_that_cannot_be_steered_gets_a_turn_only_for_what_it_missed(has_read_it, turns):
    world = World(sequence=["plain"])
    world.begin()
    passing(world)
    world.feed(*[CaughtUp()] * has_read_it)
    world.complete()
    assert len(world.handed) == turns


@pytest.mark.parametrize("ending", ["usage_limit", "crash", "failure"])
def test_trouble_over_a_passing_message_neither_prolongs_nor_fails_a_finished_run(ending):
    world = World()
    world.begin()
    passing(world)
    world.complete("Fixed.", world.prompts[:1])
    world.take()
    world.end(ending)
    assert (world.agents, world.run.outcome and world.run.outcome.result) == (["first"], "done")
