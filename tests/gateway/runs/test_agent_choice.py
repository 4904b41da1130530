"""A request's choice of agent, model and effort."""

import pytest

from forgebot.model import effects as fx
from forgebot.model.facts import AgentMenu
from forgebot.model.run_options import UNTUNED, Tuning
from forgebot_agents import wire
from tests.support.thread_world import BOB, World

BIG = Tuning("Big", "high")


@pytest.fixture
def world():
    menus = {
        "first": AgentMenu(["small", "Big"], ["low", "high"], Tuning("small")),
        "second": AgentMenu(["other"]),
        "plain": AgentMenu(efforts=None),
    }
    (world := World()).feed(menus=menus)
    return world


def at_work(world):
    return world.run.agent, world.run.tunings.get(world.run.agent, UNTUNED)


def test_a_choice_holds_for_its_request_its_retry_and_its_follow_up(world):
    world.begin(tuning=Tuning("BIG", "High"))
    assert "Picked for `first`: model `Big` and effort `high`." in world.status()
    earlier, tunings = world.run.resume_point, [at_work(world)[1]]
    world.finish()
    for fields in (
        {"directive": "retry"},
        {"directive": "retry", "tuning": Tuning(effort="low")},
        {},
        {"origin": "job", "follows": earlier, "agent": "first"},
        {"directive": "retry", "agent": "second"},
    ):
        world.begin(**fields)
        tunings.append(at_work(world)[1])
        world.finish()
    assert tunings == [BIG, BIG, Tuning("Big", "low"), UNTUNED, BIG, UNTUNED]


@pytest.mark.parametrize(
    ("kept", "configured", "asked", "left"),
    [
        (("model", "effort"), UNTUNED, UNTUNED, "model `Big` and effort `high`"),
        (("model",), UNTUNED, Tuning(effort="low"), "model `Big`"),
        (("model", "effort"), Tuning("small"), UNTUNED, "effort `high`"),
        (("model", "effort"), Tuning("small"), Tuning(effort="low"), None),
        (("model",), Tuning("small"), UNTUNED, None),
        ((), UNTUNED, UNTUNED, None),
    ],
)
def test_a_conversation_is_left_if_it_would_keep_a_choice(world, kept, configured, asked, left):
    world.feed(menus={"first": AgentMenu(["small", "Big"], ["low", "high"], configured, kept)})
    for tuning in (BIG, asked, asked):
        world.begin(tuning=tuning)
        world.finish()
    resumed = [start.conversation is not None for start in world.all(fx.StartAttempt)]
    assert resumed == [False, not left, True]
    assert (f"would keep the {left} of an earlier request" in world.status(2)) == bool(left)


def test_a_conversation_that_a_person_hands_back_goes_on_with_its_choice(world):
    world.feed(menus={"first": AgentMenu(["Big"], kept=("model",))})
    world.begin(tuning=Tuning("Big"))
    world.finish()
    world.write(directive="shell")
    world.boot()
    world.write()
    world.report(wire.HandedBack(choice="continue"))
    world.take()
    world.finish()
    world.begin()
    resumed = [start.conversation for start in world.all(fx.StartAttempt)]
    assert resumed == [None, "first-talk", None]


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"tuning": Tuning("huge")}, "no model `huge`. Its choices are `small`, `Big`."),
        ({"tuning": Tuning("other")}, "With `--agent=second` it would work."),
        ({"tuning": Tuning(effort="")}, "`--effort` needs a value. Its choices are `low`, `high`."),
        ({"tuning": Tuning("x", "y")}, "no effort `y`"),
        ({"agent": "plain", "tuning": Tuning("x")}, "`models` in `[agents.plain]`"),
        ({"agent": "second", "tuning": Tuning(effort="low")}, "offers no choice of effort"),
        ({"agent": "plain", "tuning": Tuning(effort="a;b")}, "needs one word"),
        ({"agent": ""}, "`--agent` needs a value. The agents are `first`"),
        ({"directive": "shell", "tuning": BIG}, "work only with a task"),
        ({"option_mistake": "That is a slip."}, "That is a slip."),
    ],
)
def test_a_wrong_choice_is_refused_with_the_right_ones(world, is_live, fields, said):
    open_before = [world.begin()] if is_live else []
    assert world.endings[world.write(**fields)] == "failed"
    assert said in world.said[-1]
    assert [request.id for request in world.state.requests] == open_before


def test_no_slip_keeps_a_run_from_stopping(world):
    first = world.begin()
    world.write(directive="stop", agent="nobody", option_mistake="A slip.")
    assert world.endings[first] == "cancelled"


def test_during_a_run_another_choice_goes_next_and_the_same_one_steers(world):
    first = world.begin()
    same = world.write(tuning=Tuning("small"))
    other = world.write(author=BOB, tuning=BIG)
    assert world.handed == [[first], [same]]
    assert "`bob` asked for `first`, model `Big` and effort `high`, so that" in world.status()
    world.finish()
    world.boot()
    assert (world.handed[-1], at_work(world)) == ([other], ("first", BIG))


def test_a_fallback_keeps_its_own_model_and_the_status_says_so(world):
    world.begin(tuning=BIG)
    world.end("quota")
    assert at_work(world) == ("second", UNTUNED)
    assert "Picked for `first`, so not for `second`" in world.status()


@pytest.mark.parametrize("directive", [None, "retry"])
def test_a_waiting_run_takes_the_new_choice(world, directive):
    world.begin()
    world.end("quota")
    world.end("quota")
    world.exit()
    world.write(directive=directive, agent="first", tuning=BIG)
    world.wait(3600)
    world.boot()
    assert at_work(world) == ("first", BIG)


def test_an_option_that_was_only_text_is_pointed_out(world):
    world.begin(stray_option="model")
    assert "`--model=` counts only right after the mention" in world.status()
