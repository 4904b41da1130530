"""Where a thread starts, and what it makes of a host that goes away."""

import pytest

from forgebot.config.hosts import HostSettings
from forgebot.model import effects as fx
from forgebot.model.placement import Candidate, choices
from tests.support.thread_world import World


def host(name, capacity=4, agents=(), **facts):
    settings = HostSettings(capacity=capacity, agents=list(agents))
    return Candidate(name=name, settings=settings, **facts)


@pytest.mark.parametrize(
    ("a", "b", "home", "named", "expected"),
    [
        ({"used": 1}, {}, None, None, "ba"),
        ({"used": 4, "capacity": 8}, {"used": 1, "capacity": 3}, None, None, "ba"),
        ({}, {"capacity": 8}, None, None, "ba"),
        ({"used": 4}, {}, "a", None, "a"),
        ({"hold": "No answer."}, {}, "a", None, "a"),
        ({"hold": "No answer."}, {"used": 4}, None, None, "b"),
        ({"leaving": "was lost"}, {}, "a", None, "b"),
        ({"leaving": "was lost"}, {"leaving": "is drained"}, "b", None, "b"),
        ({}, {}, "removed", None, "ab"),
        ({"agents": ["other"]}, {"hold": "No answer."}, None, None, "b"),
        ({"agents": ["first"]}, {"used": 4}, None, "rare", "b"),
        ({"agents": ["first"]}, {}, "a", "rare", "a"),
        ({"agents": ["first"]}, {"leaving": "was lost"}, "b", "rare", "a"),
        ({"resting": ["first", "second"]}, {"used": 3}, None, None, "b"),
        ({"resting": ["first"]}, {"used": 3}, None, None, "ab"),
    ],
)
def test_placement(a, b, home, named, expected):
    found = choices([host("a", **a), host("b", **b)], home, named, ["first", "second"])
    assert "".join(each.name for each in found) == expected


@pytest.mark.usefixtures("stored")
def test_a_run_that_moves_says_so_and_its_agent_is_told_all_again():
    world = World()
    first = world.begin()
    second = world.write()
    world.complete(prompts=world.prompts[:1])
    world.feed(silence="It is waited for.")
    assert "**Out of reach.** It is waited for." in world.status()

    world.feed(silence=None, hold="It was lost.")
    world.exit(with_bridge=True)
    world.feed(hold=None, host="other", departure="was lost")
    world.boot()
    assert "`local` was lost, so this thread goes on from what was pushed" in world.said[-1]
    start = world.all(fx.StartAttempt)[-1]
    assert (start.conversation, start.brief.has_moved) == (None, True)
    assert start.brief.answered == (first,)
    assert start.brief.excerpts == (fx.Excerpt((second,), after_crash=True),)

    world.take()
    world.finish()
    world.begin()
    start = world.all(fx.StartAttempt)[-1]
    assert (start.conversation, start.brief.has_moved) == ("first-talk", False)


def test_a_thread_that_comes_back_to_a_host_says_that_its_workspace_is_reused():
    world = World()
    for host in "aba":
        world.feed(host=host, departure="is drained")
        world.begin()
        world.finish()
    there, back = (text for text in world.said if "is drained" in text)
    assert "goes on from what was pushed, on `b`" in there
    assert "goes back to `a`. If its earlier workspace is still there" in back


def test_an_agent_that_a_host_lacks_is_skipped_only_there():
    world = World()
    world.feed(lacking=["first"], has_slot=False)
    world.write()
    assert "This host does not have it" in world.status()
    world.feed(lacking=[], has_slot=True, host="other")
    world.boot()
    assert world.agents == ["first"]
