import msgspec
import pytest

from forgebot_agents import wire
from forgebot_agents.profiles import BUILT_IN
from tests.agents.runner.rig import BRANCH
from tests.support import agent_clis
from tests.support.scripted_model import ScriptedModel

PUSH = 'git commit -q --allow-empty -m "Token of ${#FORGEBOT_TOKEN}" && git push -q'


@pytest.fixture
def model(offline):
    with ScriptedModel() as scripted:
        yield scripted


def start(world, model, agent):
    table = agent_clis.configure(agent, world.home, model.url)
    return world.start(agents={agent: msgspec.structs.replace(BUILT_IN[agent], **table)})


@pytest.mark.parametrize("agent", agent_clis.AGENTS)
def test_an_agent_pushes_rides_out_a_blip_and_gives_way_at_a_rate_limit(world, model, agent):
    model.add({"shell": PUSH}, {"say": "Pushed."})
    run = start(world, model, agent)
    assert run.answer(run.begin("Push something", agent=agent)) == "Pushed."
    log = world.origin.git("log", "-1", "--format=%an: %s", BRANCH)
    assert log == f"The Bot: Token of {len(run.launch.agent_token)}"
    assert run.event(wire.Spent).usage.input_tokens

    model.add({"limit": {"kind": "overload"}, "times": 1}, {"say": "Recovered."})
    assert run.answer(run.deliver("Survive a blip.")) == "Recovered."

    model.add({"limit": {"kind": "rate"}})
    run.deliver("Be refused.")
    end = run.event(wire.AttemptEnded)
    assert end.ending == "rate_limit", end
    assert "git commit" in end.account
    assert len(model.saw("Be refused.")) <= 5


def test_a_takeover_continues_claudes_conversation(unprivileged_world, model):
    model.add({"say": "Pineapple"}, {"when": "mango", "say": "Papaya"})
    run = start(unprivileged_world, model, "claude")
    run.answer(run.begin("Name a fruit", agent="claude"))
    conversation = run.event(wire.Conversing).conversation
    run.type("/takeover\r")
    run.expect("You have the controls: claude")
    run.expect("Pineapple")
    run.type("\x1b[200~mango\x1b[201~")
    run.expect("mango")
    run.type("\r")
    run.expect("Papaya")
    run.type("\x1b[200~/exit\x1b[201~")
    run.expect("/exit")
    run.type("\r")
    run.expect("What now?")
    run.type("h\r")
    assert run.event(wire.HandedBack).choice == "continue"
    model.add({"history": "Papaya", "say": "I remember"})
    assert run.answer(run.begin("Go on", agent="claude", conversation=conversation)) == "I remember"
