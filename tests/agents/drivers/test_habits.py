"""What real models and providers do, played by the scripted model to the real agents."""

import json
import threading

import pytest

from forgebot_agents.drivers import claude_background
from tests.support.agent_clis import AGENTS
from tests.support.scripted_model import TOKENS_IN

pytestmark = pytest.mark.timeout(600)

GATED = "until [ -e go ]; do sleep 0.05; done; echo PASSED"
REMINDED = "still run:"


@pytest.mark.parametrize("agent", ["claude"])
async def test_claude_answers_with_the_outcome_of_its_background_work(real, model, monkeypatch):
    monkeypatch.setattr(claude_background, "GRACE_SECONDS", 600)
    attempt, gate = real.attempt(model="claude-scripted"), real.workspace / "go"

    # A command that ends by itself.
    model.add({"shell": GATED, "background": True}, {"say": "I will report back."})
    model.add({"when": "completed", "say": "The tests pass."})
    task = attempt.send("Run the tests.")
    await attempt.until(lambda: "Waiting for" in attempt.text("notice"))
    assert not attempt.done
    gate.touch()
    assert await attempt.answer(task) == "The tests pass."
    assert model.turn_requests[0].body["model"] == "claude-scripted"

    # A subagent, with a question from the thread while it works.
    release = threading.Event()
    model.add({"subagent": "SEARCH-ALL"})
    model.add({"when": "Async agent launched", "say": "I have started a search."})
    model.add({"when": "SEARCH-ALL", "hold": release, "say": "FOUND-IT"})
    model.add({"when": "Which version?", "say": "3.11."}, {"when": "FOUND-IT", "say": "In a.py."})
    task = attempt.send("Find the caller.")
    await attempt.until(lambda: "started a search" in attempt.text("text"))
    await attempt.until(
        lambda: any("Find the caller." not in r.history for r in model.saw("SEARCH-ALL"))
    )
    steer = attempt.send("Which version?")
    await attempt.until(lambda: "3.11." in attempt.text("text"))
    release.set()
    assert await attempt.answer(task) == "3.11.\n\nIn a.py."
    assert attempt.turns[-1][0] == [task, steer]

    # A command that outlasts the wait, and that the model needs.
    monkeypatch.setattr(claude_background, "GRACE_SECONDS", 0)
    gate.unlink()
    release.clear()
    model.add({"shell": GATED, "background": True}, {"say": "I will report back."})
    model.add({"when": REMINDED, "shell": "touch go"})
    # The news of its end joins that turn, or makes one more.
    model.add({"hold": release, "say": "The slow tests pass.", "times": 2})
    task = attempt.send("Run the slow tests.")
    await attempt.until(lambda: gate.exists() and not attempt.driver._client._held.tasks)
    release.set()
    assert await attempt.answer(task) == "The slow tests pass."
    model.clear()

    # A server, which never ends.
    server = {"shell": "sleep 600", "background": True, "input": {"description": "Serve"}}
    model.add(server, {"say": "Fixed the page."}, {"when": REMINDED, "say": "Final"})
    assert await attempt.ask("Fix the page.") == (
        "Fixed the page.\n\n*Still running in the background, and not waited for: `Serve`.*"
    )
    model.add({"say": "You are welcome."})
    assert await attempt.ask("Thanks.") == "You are welcome."
    assert attempt.total("input_tokens") == len(model.turn_requests) * TOKENS_IN


@pytest.mark.parametrize("agent", ["codex"])
async def test_codex_is_left_to_fall_back_from_websockets(real, model):
    with (real.home / ".codex/config.toml").open("a") as config:
        config.write("supports_websockets = true\n")
    model.add({"say": "Over HTTP."})
    attempt = real.attempt()
    assert await attempt.ask("Go.") == "Over HTTP."
    assert "5/5" in attempt.text("notice")


@pytest.mark.parametrize("agent", ["gemini"])
async def test_gemini_asking_for_a_sign_in_is_a_dead_login(real, model):
    path = real.home / ".gemini/settings.json"
    settings = json.loads(path.read_text())
    settings["security"]["auth"]["selectedType"] = "oauth-personal"
    path.write_text(json.dumps(settings))
    attempt = real.attempt(env={"https_proxy": model.url})
    attempt.send("Go.")
    end = await attempt.end()
    assert end.ending == "login", end


@pytest.mark.parametrize("agent", ["gemini"])
async def test_gemini_rides_out_a_throttle_but_not_a_blocked_reply(real, model):
    words = "You have exhausted your capacity on this model. Your quota will reset after 0s."
    model.add({"limit": {"kind": "rate", "message": words}, "times": 1}, {"say": "Through."})
    attempt = real.attempt()
    assert await attempt.ask("Go.") == "Through."
    assert "exhausted your capacity" in attempt.text("notice")
    model.add({"shell": "true"}, {"say": "", "finish": "blocked", "times": 0})
    blocked = attempt.send("Again.")
    end = await attempt.end()
    assert (end.ending, blocked in attempt.done) == ("failure", False)
    assert "SAFETY_BLOCKED" in end.detail


@pytest.mark.parametrize("agent", AGENTS)
async def test_a_cut_reply_is_no_success(real, model):
    model.add({"say": "The first half", "finish": "cut", "times": 0})
    attempt = real.attempt()
    attempt.send("Go.")
    end = await attempt.end()
    assert (end.ending, attempt.done) == ("failure", [])
    assert "output" in end.detail


@pytest.mark.parametrize("agent", AGENTS)
async def test_a_conversation_that_cannot_be_made_to_fit_is_an_overflow(real, model):
    model.add({"shell": "true"}, {"limit": {"kind": "overflow"}})
    attempt = real.attempt()
    attempt.send("Go.")
    end = await attempt.end()
    assert (end.ending, attempt.done) == ("overflow", []), end
