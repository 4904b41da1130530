"""What a delivery asks of the forge, which is a mock here."""

from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
from msgspec.structs import replace

from forgebot.features.delivery import effects as fx
from forgebot.features.delivery.forge_actions import ForgeActions
from forgebot.forges.model import Account
from forgebot.model.branching import Base, Position
from tests.delivery.test_machine import deciding
from tests.delivery.world import World


def actions_for(state, forge):
    forge.repo.return_value = SimpleNamespace(id="7", name="a/b", default_branch="main")
    gateway = SimpleNamespace(
        forges={"home": forge},
        gates={"home": None},
        for_forge=str,
        policy=lambda *_: SimpleNamespace(base_branch="develop"),
        db=SimpleNamespace(read=AsyncMock(side_effect=lambda look: look(None))),
    )
    return ForgeActions(gateway, SimpleNamespace(forge="home", repo_id="7"), state)


@pytest.mark.parametrize(("branch", "is_deleted"), [("topic", True), ("develop", False)])
async def test_a_merge_never_deletes_the_branch_that_new_work_starts_from(branch, is_deleted):
    state, forge = deciding().state, AsyncMock()
    state.head = replace(state.head, branch=branch)
    forge.code.is_built_on.return_value = False
    await actions_for(state, forge).act(fx.Merge(state.commit, "merge", deletes_branch=True))
    assert forge.code.merge.call_args.kwargs == {"delete_branch": is_deleted}


async def test_a_task_of_its_own_closes_no_issue_and_a_stand_in_is_not_mentioned(monkeypatch):
    world, forge = World("plan = false"), AsyncMock()
    assert "no commit message may say `Fixes #1`" in world.job.text
    world.state.asker = Account("job:nightly", "nightly")
    position = Position(base=Base("main"), branch="forgebot/1")
    monkeypatch.setattr(ForgeActions, "_position", AsyncMock(return_value=position))
    await actions_for(world.state, forge).act(fx.OpenPull("Fix #1", "It fixes #1."))
    assert forge.open_pull.call_args.args[3:] == (
        "Relates to #1",
        "Part of #1.\n\nIt relates to #1.",
    )
