"""A delivery whose request or approval no longer holds."""

from forgebot.access.basis import SINCE, Basis, Passage
from forgebot.features.delivery import inputs
from forgebot.model.effects import Settle
from tests.delivery.rig import PLAN
from tests.delivery.world import ALICE, ISSUE, World

ASKED = Basis(account=ALICE, place=ISSUE, passages=(Passage("comment", "7", "digest"),))


def lapse(world, answer=None):
    world.tell(inputs.Found(world.state.turn, inputs.Lapsed("it was taken back", answer)))
    return world.look()


def test_a_lapsed_approval_is_asked_for_again_and_merges_nothing():
    world = World(task="").verify().review()
    world.tell(inputs.Answered("alice", "Approve", bases=(ASKED,)))
    assert world.state.answers["decision"] == (ASKED,)
    lapse(world, "decision")
    assert (world.stage, world.merged) == ("decision", None)
    assert world.said("The answer no longer counts: since it was given, it was taken back.")
    assert world.answer("Approve").merged


def test_a_plan_is_not_built_on_an_approval_that_lapsed_while_the_build_was_queued():
    world = World("plan = true").end(PLAN)
    world.tell(inputs.Answered("alice", "Approve", bases=(ASKED,)))
    result = Settle("m", "cancelled", "run", world.look().job.options, f"{SINCE}it was.")
    world.tell(inputs.RunEnded(result, None))
    assert (world.stage, world.state.answers["plan_approval"]) == ("inspecting", (ASKED,))
    assert lapse(world, "plan_approval").stage == "plan_approval"


def test_a_request_may_be_reworded_once_it_was_acted_on_and_a_lapsed_one_ends_it():
    world = World(task="")
    world.state.bases = (ASKED,)
    world.verify()
    assert world.state.rests_on[0].passages == (Passage("comment", "7"),)
    assert lapse(world).stage == "stopped"
    assert world.said(f"{SINCE}it was taken back. Nothing was merged.")
