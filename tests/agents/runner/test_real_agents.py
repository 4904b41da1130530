import json

import msgspec
import pytest

from forgebot_agents import wire
from forgebot_agents.profiles import BUILT_IN
from tests.agents.runner.rig import BRANCH
from tests.support import agent_clis
from tests.support.deployment import give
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


def test_a_read_only_run_saves_its_refreshed_login_and_can_be_taken_over(unprivileged_world, model):
    world = unprivileged_world
    real = world.home / ".claude/.credentials.json"
    tokens = {"accessToken": f"old-{agent_clis.KEY}", "refreshToken": "old", "expiresAt": 2**42}
    real.parent.mkdir(exist_ok=True)
    real.write_text(json.dumps({"claudeAiOauth": tokens | {"scopes": ["user:inference"]}}))
    give(world.home, world.account)
    table = agent_clis.configure("claude", world.home, model.url)
    del table["env"]["CLAUDE_CODE_OAUTH_TOKEN"]  # So that only the file signs it in.
    profile = msgspec.structs.replace(BUILT_IN["claude"], **table)
    run = world.start(agents={"claude": profile}, read_only=True)
    model.add({"say": "Pineapple"})
    assert run.answer(run.begin("Name a fruit", agent="claude")) == "Pineapple"
    # Claude Code refreshes only against its vendor, so the test changes its file for it.
    [copy] = world.data.glob("conversations/*/claude/.credentials.json")
    copy.write_text(copy.read_text().replace("old", "new"))
    run.wait(lambda: '"refreshToken": "new"' in real.read_text(), "the real login to be refreshed")

    run.type("/takeover\r")
    run.expect("You have the controls: claude")
    run.expect("Pineapple")
    assert not (world.home / ".claude/projects").exists()


def test_without_our_sandbox_codex_keeps_its_own_and_resumes_in_the_shared_home(world, model):
    table = agent_clis.configure("codex", world.home, model.url)
    options = {"agents": {"codex": msgspec.structs.replace(BUILT_IN["codex"], **table)}}
    run = world.start(**options, read_only=True, sandbox=False)
    model.add({"shell": "cat README; touch left"}, {"when": "widgets", "say": "Pineapple"})
    assert run.answer(run.begin("Look", agent="codex")) == "Pineapple"
    assert not (world.workspace / "left").exists()
    conversation = run.event(wire.Conversing).conversation
    run.finish()

    # Release 0.2.0 left read-only conversations in the same place. A shell could write there.
    run = world.start(**options, read_only=True)
    model.add({"history": "Pineapple", "tool": "git_files"}, {"when": "code.txt", "say": "Again"})
    assert run.answer(run.begin("Go on", agent="codex", conversation=conversation)) == "Again"
    assert "exec_command" not in model.turn_requests[-1].tools


def test_codex_has_no_shell_behind_its_code_tool_either(unprivileged_world, model):
    """With a real model's name, Codex offers its tools through a JavaScript program."""
    world = unprivileged_world
    table = agent_clis.configure("codex", world.home, model.url) | {"model": "gpt-6.3-astra"}
    give(world.home, world.account)
    profile = msgspec.structs.replace(BUILT_IN["codex"], **table)
    run = world.start(agents={"codex": profile}, read_only=True, shell=False)
    model.add({"shell": "echo hi"}, {"say": "Tried."})
    assert run.answer(run.begin("Look", agent="codex")) == "Tried."
    assert "exec_command is not a function" in model.turn_requests[-1].latest
