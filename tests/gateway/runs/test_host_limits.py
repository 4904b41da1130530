"""A run that is stopped at a limit of its host says which, and is not tried again."""

import pytest

from forgebot.model import effects as fx
from forgebot_agents import wire
from tests.support.thread_world import World

LIMIT = "200 MiB of memory"


@pytest.mark.parametrize("when", ["launch", "setup", "turn", "only the agent"])
def test_a_kill_at_a_limit_is_named_and_final(when):
    world = World()
    message = world.write() if when in ("launch", "setup") else world.begin()
    if when == "setup":
        world.report(wire.Hello(), wire.SettingUp())
    if when == "only the agent":
        world.end("limit", "ended by signal 9", limit=LIMIT)
        world.exit()
    else:
        world.exit(limit=LIMIT)
    world.wait(600)
    assert (world.endings[message], world.run) == ("failed", None)
    assert len(world.all(fx.ClaimSlot)) == len(world.all(fx.Release)) == 1
    assert len(world.agents) <= 1
    [said] = world.said
    assert f"limit of {LIMIT}" in said
    assert f"limit of {LIMIT}" in world.status()


def test_a_limit_after_the_answer_fails_nothing():
    world = World()
    message = world.begin()
    world.complete()
    world.exit(limit=LIMIT)
    assert (world.endings[message], world.said) == ("done", ["Done."])
