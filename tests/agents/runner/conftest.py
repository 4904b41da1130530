import pytest

from tests.agents.runner.rig import World


@pytest.fixture
def empty_world(public_tmp, installed):
    world = World(public_tmp, installed)
    yield world
    world.close()


@pytest.fixture
def world(empty_world):
    empty_world.origin.commit({"README": "widgets\n", "code.txt": "one\n"})
    return empty_world


@pytest.fixture
def unprivileged_world(world, accounts):
    world.account = accounts.user("agent")
    world.home = world.account.home
    return world
