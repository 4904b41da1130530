"""A checkout that makes no progress gives up its slot, and its repository gets few of them."""

import pytest
from msgspec.structs import replace

from forgebot.model import effects as fx
from forgebot.model import inputs, wording
from forgebot_agents import wire
from tests.support.thread_world import ISSUE, World

STALL = wire.PreparationFailed(step="checkout", detail="Nothing came.", stalled=True)


def stall(world):
    world.report(wire.Hello())
    world.wait(world.run.patience)
    world.report(STALL)
    world.exit()


def beside(other, repo="1"):
    """Another thread on the same host, with a request."""
    world = World()
    world.feed(home=replace(ISSUE, repo_id=repo), now=other.facts.now)
    world.feed(world.message(), cooldowns=other.facts.cooldowns)
    return world


def test_the_request_outlasts_any_hang_and_mostly_holds_no_slot():
    world = World(timeout_minutes=15)
    message, waits, patience = world.write(), [], []
    for _ in range(9):
        patience.append(world.run.patience)
        world.report(wire.Hello(), STALL)
        world.exit()
        assert (world.run.session, world.decision.wants_slot) == (None, False)
        assert "makes no progress" in world.status()
        waits.append(world.decision.look_again_at - world.facts.now)
        world.wait(waits[-1])
    assert waits == [10, 20, 40, 80, 160, 320, 600, 600, 600]
    assert patience == [20, 20, 20, 40, 80, 160, 320, 450, 450]
    stall(world)
    world.wait(600)
    world.boot()
    assert world.run.deadline - world.facts.now == 900
    assert world.facts.cooldowns == {}
    world.take()
    world.finish()
    assert (world.endings[message], world.said) == ("done", ["Done."])


@pytest.mark.parametrize("step", ["launch", "recheck"])
def test_a_forge_that_hangs_before_the_launch_counts_too(step):
    world = World()
    world.write()
    news = inputs.LaunchFailed(session="t-1", reason="Silent.", lasting=False, stalled=True)
    if step == "recheck":
        news = inputs.Rechecked(session="t-1", trouble="Silent.", stalled=True)
    world.feed(news)
    assert world.all(fx.Release) == [fx.Release("t-1")]
    assert beside(world).run.phase == "waiting"


def test_one_run_at_a_time_tries_again_and_healthy_repositories_pass():
    first = World()
    first.write()
    stall(first)
    other = beside(first, repo="2")
    assert other.run.session
    stall(other)
    first.feed(now=other.facts.now + 10, cooldowns=other.facts.cooldowns)
    assert first.run.session
    assert [beside(first, repo).run.phase for repo in "123"] == ["waiting", "waiting", "starting"]

    first.write(directive="stop")
    assert beside(first, "2").run.phase == "starting"


def test_one_slow_moment_does_not_wait_for_the_long_try_of_a_repository_that_hangs():
    sick = World()
    sick.write()
    for _ in range(7):
        stall(sick)
        sick.wait(sick.decision.look_again_at - sick.facts.now)
    assert sick.run.patience > 300
    unlucky = beside(sick, repo="2")
    stall(unlucky)
    unlucky.wait(10)
    assert unlucky.run.phase == "starting"
    stall(unlucky)
    unlucky.wait(20)
    assert unlucky.run.phase == "waiting"


@pytest.mark.parametrize("early_url", ["pull#c7", "pull#"])
def test_a_stop_that_went_ahead_is_confirmed_in_its_turn_and_only_once(early_url):
    world = World()
    world.write()
    for _ in range(2):
        world.write(directive="stop", origin="operator", url=early_url)
    for url in ("pull#c7", "pull#c8"):
        world.write(directive="stop", url=url)
    assert world.said == [wording.STOPPED, wording.NOTHING_TO_STOP]


def test_a_request_that_a_stop_overtook_is_answered_and_never_runs():
    world = World()
    world.write(directive="stop")
    message = world.write(url="c1", overtaken=True)
    assert (world.endings[message], world.run) == ("cancelled", None)
    assert world.said[-1] == wording.overtaken("c1")


def test_runs_that_stall_together_are_one_strike():
    first = World()
    first.write()
    second = beside(first)
    stall(first)
    second.feed(cooldowns=first.facts.cooldowns)
    stall(second)
    assert second.facts.cooldowns == first.facts.cooldowns


@pytest.mark.parametrize("how", ["retry", "clock"])
def test_the_rest_ends_at_a_retry_or_a_clock_set_back(how):
    world = World()
    world.write()
    stall(world)
    world.write(directive="retry") if how == "retry" else world.wait(-21_600)
    assert world.run.phase == "starting"
