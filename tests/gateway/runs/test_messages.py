"""Which messages count, where they go, and what the thread commands do."""

import pytest

from forgebot.model import effects as fx
from forgebot.model import inputs
from forgebot.model.facts import Spending
from forgebot.model.machine.messages import MAX_OPEN_REQUESTS
from forgebot_agents import wire
from tests.support.thread_world import ALICE, BOB, ISSUE, PULL, World

pytestmark = pytest.mark.usefixtures("stored")


def test_a_run_from_first_to_last():
    world = World()
    message = world.write(remark=("comment", "7"))
    assert world.all(fx.React) == [fx.React(message, ISSUE, ("comment", "7"))]
    assert "Checking out" in world.status()
    world.boot()
    assert "**Running** with `first`. Watch it with `aaau -n t-1 -r`." in world.status()
    world.wait(75)
    world.finish("Fixed.")
    assert "**Done** after 1 min 15 s, with `first`." in world.status()
    assert (world.said, world.endings, world.run) == (["Fixed."], {message: "done"}, None)


def test_a_steer_that_misses_the_turn_is_the_next_one():
    world = World()
    first = world.begin()
    turn = world.prompts
    second = world.write(author=BOB, addressed=False, place=PULL)
    world.complete("One.", turn)
    assert world.endings == {first: "done", second: "open"}
    world.finish("Two.")
    assert world.handed == [[first], [second]]
    assert [(say.text, say.place) for say in world.all(fx.Say) if "answer" in say.key] == [
        ("One.", ISSUE),
        ("Two.", PULL),
    ]
    assert "Steered by `bob`" in world.status()


def test_a_message_that_misses_the_session_gets_the_next_run_and_the_same_conversation():
    world = World()
    world.begin(agent="second")
    world.complete()
    late = world.write()
    world.exit()
    world.boot()
    assert world.handed[-1] == [late]
    assert world.all(fx.StartAttempt)[-1].conversation == "second-talk"


@pytest.mark.parametrize(("contended", "runs"), [(False, 1), (True, 2)])
def test_an_agent_that_cannot_be_steered_gets_the_rest_together_unless_others_wait(contended, runs):
    world = World(sequence=["plain"])
    first, *rest = world.begin(), world.write(), world.write()
    assert world.handed == [[first]]
    world.feed(contended=contended)
    world.complete()
    if contended:
        world.exit()
        world.boot()
    assert (world.handed, world.state.runs) == ([[first], rest], runs)


def test_another_agent_goes_next():
    world = World()
    first, other, steer = world.begin(), world.write(agent="second"), world.write()
    world.finish()
    world.boot()
    assert (world.handed, world.agents) == ([[first], [steer], [other]], ["first", "second"])


def test_the_agents_own_reply_replaces_its_final_message_but_not_for_a_later_steer():
    world = World()
    world.begin()
    world.feed(inputs.Replied(session="t-1", key="a", text="Mine."))
    world.finish("Final.")
    assert world.said == ["Mine."]
    world.begin()
    world.feed(inputs.Replied(session="t-2", key="b", text="So far."))
    world.write()
    world.finish("And the steer.")
    assert world.said[1:] == ["So far.", "And the steer."]


@pytest.mark.parametrize(
    ("replies", "live", "fields", "heard"),
    [
        ("follow", True, {"author": BOB}, True),
        ("follow", False, {}, True),
        ("follow", False, {"author": BOB}, False),
        ("follow", False, {"is_open": False}, False),
        ("follow", True, {"origin": "program"}, False),
        ("live", True, {}, True),
        ("live", False, {}, False),
        ("mentions", True, {}, False),
    ],
)
def test_a_plain_reply(replies, live, fields, heard):
    world = World(replies=replies)
    world.begin()
    if not live:
        world.finish()
    reply = world.write(addressed=False, remark=("comment", "8"), **fields)
    assert world.endings[reply] == ("open" if heard else "ignored")
    assert len(world.all(fx.React)) == heard


def test_stop_drops_the_queue_and_mutes_until_the_next_mention():
    world = World()
    dropped = [world.begin(), world.write(agent="second")]
    world.write(directive="stop", author=BOB)
    world.exit()
    assert [world.endings[message] for message in dropped] == ["cancelled"] * 2
    assert "**Cancelled**" in world.status()
    assert "Stopped by bob" in world.status()
    assert world.endings[world.write(addressed=False)] == "ignored"
    world.begin()
    assert world.endings[world.write(addressed=False)] == "open"


def test_a_session_that_will_not_close_is_revoked():
    world = World()
    world.begin()
    world.write(directive="stop")
    world.feed(now=world.decision.look_again_at)
    assert world.all(fx.Revoke) == [fx.Revoke("t-1")]


def test_retry_repeats_the_last_request_with_its_steers():
    world = World()
    world.write(directive="retry")
    assert "no earlier request" in world.said[-1]
    asked = [world.begin(agent="second"), world.write()]
    world.take()
    world.end("failure")
    world.write(directive="retry")
    world.exit()
    world.boot()
    assert (world.handed[-1], world.agents) == (asked, ["second", "second"])


def test_reset_forgets_but_not_under_a_live_run():
    world = World()
    world.begin()
    world.write(directive="reset")
    assert "/stop" in world.said[-1]
    world.write(directive="stop")
    world.write(directive="reset")
    world.report(wire.Conversing(agent="first", conversation="late news"))
    assert (world.state.conversations, world.state.generation) == ({}, 1)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"directive": "help"}, "| `@bot /shell` |"),
        ({"directive": "dance"}, "I do not know `/dance`.\n\n| Write |"),
        ({"directive": "status"}, "Nothing has run"),
        ({"directive": "stop"}, "Nothing is running"),
        ({"agent": "cloud"}, "The agents are `first`, `plain`, `second`."),
        ({"unproven": True}, "mention me in a new comment"),
    ],
)
def test_what_is_answered_without_a_run(fields, expected):
    world = World()
    world.write(**fields)
    assert expected in world.said[0]
    assert world.state.runs == 0


def test_programs_that_keep_mentioning_each_other_are_stopped_and_told_once():
    world = World(max_unattended_runs=2)
    for _ in range(2):
        world.begin(origin="program")
        world.finish("Over to you.")
    for _ in range(3):
        world.write(origin="program")
    assert world.state.runs == 2
    assert [text[:29] for text in world.said[2:]] == ["I have stopped after 2 rounds"]
    world.begin()
    assert world.endings[world.write(origin="program")] == "open"


def test_a_full_queue_says_so_and_can_still_be_stopped():
    world = World()
    world.feed(*(world.message() for _ in range(MAX_OPEN_REQUESTS + 1)), has_slot=False)
    assert len(world.said) == 1
    assert "was not taken" in world.said[0]
    world.write(directive="stop")
    assert world.state.requests == []


@pytest.mark.parametrize(
    ("cap", "spent"),
    [
        ({"daily_runs_per_user": 2}, {"users_today": {ALICE.id: Spending(runs=2)}}),
        ({"daily_usd_per_user": 5}, {"users_today": {ALICE.id: Spending(usd=5.5)}}),
        ({"daily_runs_per_repo": 2}, {"repo_today": Spending(runs=2)}),
        ({"daily_usd_per_repo": 5}, {"repo_today": Spending(usd=5)}),
    ],
)
def test_a_daily_cap_waits_for_tomorrow(cap, spent):
    world = World(**cap)
    world.feed(world.message(), **spent)
    assert "daily cap" in world.status()
    assert "2027-01-16 00:00 UTC" in world.status()
    world.feed(now=world.decision.look_again_at, users_today={}, repo_today=Spending())
    assert world.run.phase == "starting"


def test_a_step_of_larger_work_is_no_sign_of_a_person_and_is_not_refused_for_that():
    world = World(ci_fix_rounds=1, max_unattended_runs=1)
    for origin in ("check", "step"):
        world.begin(origin=origin)
        world.finish()
    world.write(origin="check")
    assert world.run is None
    world.write(origin="step")
    assert world.run
