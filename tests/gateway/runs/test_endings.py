"""Limits, crashes, timeouts and takeovers."""

import pytest

from forgebot.clock import Epoch
from forgebot.model import effects as fx
from forgebot.model import inputs, wording
from forgebot.model.facts import Cooldown
from forgebot.model.machine.limits import cooldown
from forgebot_agents import wire
from tests.support.thread_world import NOON, World

pytestmark = pytest.mark.usefixtures("stored")


@pytest.mark.parametrize(
    "ending", ["usage_limit", "rate_limit", "quota", "overload", "login", "unavailable", "launch"]
)
def test_the_successor_gets_the_request_and_every_steer_in_the_same_session(ending):
    world = World()
    asked = [world.begin(), world.write()]
    world.end(ending, account="edited a.py")
    start = world.all(fx.StartAttempt)[-1]
    assert (start.agent, start.session, world.handed[-1]) == ("second", "t-1", asked)
    assert [h.account for h in start.brief.handoffs] == ["edited a.py"] * (ending != "launch")
    assert f"`first` {wording.ENDINGS[ending]}" in world.status()


def test_with_no_agent_left_the_run_waits_with_no_slot_or_timeout_and_then_resumes():
    world = World(timeout_minutes=10)
    message = world.begin()
    world.end("usage_limit", reset_at=NOON + 9 * 3600)
    world.end("quota", reset_at=NOON + 10 * 3600)
    world.exit()
    assert world.all(fx.Release) == [fx.Release("t-1")]
    assert "first reached its usage limit" in world.status()
    assert "second is out of quota" in world.status()
    assert "resumes at 2027-01-15 21:00 UTC" in world.status()
    world.feed(now=world.decision.look_again_at)
    world.boot()
    assert world.all(fx.StartAttempt)[-1].conversation == "first-talk"
    world.finish()
    assert (world.endings[message], world.state.runs) == ("done", 1)
    assert set(world.facts.cooldowns) == {"second"}


@pytest.fixture
def parked():
    world = World()
    resting = Cooldown(NOON + 3600, "usage_limit", 1)
    world.feed(world.message(), cooldowns={"first": resting, "second": resting})
    assert world.run.phase == "waiting"
    return world


def test_a_stopped_wait_never_resumes(parked):
    parked.write(directive="stop")
    parked.wait(7200)
    assert (parked.all(fx.ClaimSlot), parked.endings["m1"]) == ([], "cancelled")


@pytest.mark.parametrize(
    ("fields", "agent"), [({"directive": "retry"}, "first"), ({"agent": "plain"}, "plain")]
)
def test_a_person_can_end_the_wait(parked, fields, agent):
    parked.write(**fields)
    parked.boot()
    assert (parked.agents, parked.handed[0][0]) == ([agent], "m1")


def test_cooldowns_grow_but_runs_that_fail_together_strike_once():
    first = cooldown("rate_limit", None, None, NOON)
    assert (
        first == cooldown("rate_limit", None, first, NOON) == Cooldown(NOON + 60, "rate_limit", 1)
    )
    assert cooldown("rate_limit", NOON, first, NOON + 60).until == NOON + 180
    assert cooldown("quota", float("inf"), None, NOON).until == NOON + 32 * 86_400


def test_agents_that_cannot_start_fail_the_run_rather_than_wait_for_ever():
    world = World()
    message = world.begin()
    world.end("launch", "first: not found")
    world.end("launch", "second: not found")
    world.exit()
    assert "first: not found" in world.said[0]
    assert "second: not found" in world.said[0]
    assert world.endings[message] == "failed"


@pytest.mark.parametrize("whole_session", [False, True])
def test_a_crash_is_tried_once_more_and_flagged(whole_session):
    world = World()
    message = world.begin()
    if whole_session:
        world.exit()
        world.boot()
    else:
        world.end("crash")
    flags = [start.brief.excerpts[0].after_crash for start in world.all(fx.StartAttempt)]
    assert flags == [False, True]
    world.end("crash", "Segmentation fault")
    world.exit()
    assert (world.endings[message], len(world.agents)) == ("failed", 2)
    assert "**Failed**" in world.status()


def test_a_failure_spares_a_steer_that_the_agent_never_took():
    world = World()
    first, steer = world.begin(), world.write()
    world.end("failure")
    world.exit()
    world.boot()
    assert (world.endings[first], world.handed[-1]) == ("failed", [steer])


def test_a_lost_conversation_starts_a_new_one():
    world = World()
    world.begin()
    world.finish()
    world.write()
    world.boot()
    world.end("lost_conversation")
    assert [s.conversation for s in world.all(fx.StartAttempt)] == [None, "first-talk", None]
    world.finish()
    assert "`first` had lost its conversation" in world.status(2)


def test_an_overflow_starts_anew_with_the_request_and_the_workspace():
    world = World()
    first, second = world.begin(), world.write()
    world.complete(prompts=world.prompts[:1])
    generation = world.run.generation
    world.end("overflow", account="edited a.py")
    start = world.all(fx.StartAttempt)[-1]
    assert (start.agent, start.conversation, start.session) == ("first", None, "t-1")
    assert (world.handed[-1], start.brief.answered) == ([second], (first,))
    assert [h.account for h in start.brief.handoffs] == ["edited a.py"]
    assert world.run.generation == generation
    world.finish()
    assert "ran out of room in its model's context, and began a new conv" in world.status()


def test_a_second_overflow_fails_and_leaves_no_conversation_to_resume():
    world = World()
    world.begin()
    world.end("overflow")
    world.report(wire.Conversing(agent="first", conversation="anew"))
    world.end("overflow", "Prompt is too long")
    assert len(world.all(fx.StartAttempt)) == 2
    assert "A new conversation did not help" in world.said[-1]
    world.exit()
    world.write()
    world.boot()
    assert [start.conversation for start in world.all(fx.StartAttempt)] == [None] * 3


def test_the_successor_hears_of_earlier_turns_and_of_a_takeover():
    world = World()
    first = world.begin()
    opening = world.prompts
    steer = world.write()
    world.complete(prompts=opening)
    world.report(wire.TakenOver(), typist="carol")
    world.report(wire.HandedBack(choice="continue"))
    assert world.all(fx.StartAttempt)[-1].brief.answered == ()
    world.end("usage_limit")
    brief = world.all(fx.StartAttempt)[-1].brief
    assert (brief.answered, world.handed[-1], brief.handed_back) == ((first,), [steer], True)


def test_an_agent_that_dies_at_every_start_gives_way():
    world = World()
    message = world.write()
    world.boot()
    world.end("crash", "Illegal instruction")
    world.end("crash", "Illegal instruction")
    world.finish()
    assert (world.agents, world.endings[message]) == (["first", "first", "second"], "done")


def test_a_wait_for_a_login_says_who_must_act_and_promises_nothing():
    world = World()
    world.begin()
    world.end("login")
    world.end("launch", "second was not found")
    world.exit()
    assert "`forgebot login first`" in world.status()
    assert "second was not found" in world.status()
    assert "It is tried again at" in world.status()


def test_a_session_that_a_person_kills_is_not_started_again():
    world = World()
    message = world.begin()
    world.exit(killed_by="carol")
    assert (world.endings[message], world.run) == ("cancelled", None)
    assert "killed by carol" in world.status()


def test_a_checkout_is_tried_twice():
    world = World()
    world.write()
    for _ in range(2):
        world.wait(10)
        world.report(wire.Hello(), wire.PreparationFailed(step="checkout", detail="``` @bot"))
        world.exit()
    assert len(world.all(fx.ClaimSlot)) == 2
    assert "The checkout failed.\n\n````text\n``` @bot\n````" in world.said[0]


def test_a_launch_that_may_have_happened_is_revoked_before_the_next():
    world = World()
    world.write()
    world.feed(inputs.LaunchFailed(session="t-1", reason="The bridge is away.", lasting=False))
    assert "The bridge is away." in world.status()
    world.feed(now=world.decision.look_again_at)
    order = [(type(e), e.session) for e in world.all(fx.ClaimSlot | fx.Release)]
    assert order == [(fx.ClaimSlot, "t-1"), (fx.Release, "t-1"), (fx.ClaimSlot, "t-1.2")]


def test_a_bridge_that_keeps_restarting_fails_nothing():
    world = World()
    message = world.write()
    for _ in range(5):
        world.report(wire.Hello())
        world.exit(with_bridge=True)
        world.feed(now=world.decision.look_again_at)
    world.boot()
    assert world.handed == [[message]]


@pytest.mark.parametrize("jump", [-86_400, 86_400])
def test_a_step_of_the_clock_is_no_time_at_all(jump):
    world = World(timeout_minutes=10)
    world.begin()
    world.feed(now=NOON + jump + 599, epoch=Epoch(began=jump))
    assert world.run.outcome is None
    world.wait(1)
    world.exit()
    assert "**Failed** after 10 min" in world.status()


def test_a_takeover_pauses_the_timeout_and_holds_messages():
    world = World(timeout_minutes=10)
    first = world.begin()
    world.wait(300)
    world.report(wire.TakenOver(), typist="carol")
    assert "`carol` has the controls" in world.status()
    waiting = world.write()
    world.wait(86_400)
    assert world.handed == [[first]]
    world.report(wire.HandedBack(choice="continue"))
    assert world.handed == [[first], [waiting]]
    world.wait(299)
    assert world.run.outcome is None
    world.wait(1)
    assert "timed out after 10 min" in world.said[0]


def test_finishing_by_hand_leaves_what_waited_to_the_next_run():
    world = World()
    first = world.begin()
    world.report(wire.TakenOver(), typist="carol")
    waiting = world.write()
    world.report(wire.HandedBack(choice="finish"))
    world.exit()
    world.boot()
    assert (world.endings[first], world.handed[-1]) == ("cancelled", [waiting])


def test_a_shell_opens_the_conversation_and_ends_when_abandoned():
    world = World()
    world.begin(agent="second")
    world.write(directive="shell")
    assert "`aaau -n t-1` and type `/takeover`" in world.said[0]
    world.finish()
    world.write(directive="shell")
    world.boot()
    assert world.all(fx.Instruct)[-1].command == wire.OpenShell(
        agent="second", conversation="second-talk"
    )
    assert "`aaau -n t-2`" in world.status(2)
    world.report(wire.HandedBack(choice="abandoned"))
    world.exit()
    assert world.run is None
