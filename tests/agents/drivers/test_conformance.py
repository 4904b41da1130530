"""The same checks for every real agent CLI. The scripted model's request log is the evidence."""

import asyncio
import os
import re
import signal
import threading
import time
from unittest.mock import patch

import pytest

from forgebot_agents.drivers.acp import gemini
from forgebot_agents.drivers.acp.opencode import OpenCode
from forgebot_agents.drivers.texts import NUDGE
from tests.support.agent_clis import AGENTS
from tests.support.scripted_model import TOKENS_IN, TOKENS_OUT
from tests.support.waiting import eventually

pytestmark = [pytest.mark.parametrize("agent", AGENTS), pytest.mark.timeout(600)]

JOIN_THE_TURN = {"claude", "codex", "pi", "opencode"}
KNOW_THE_COST = {"claude", "pi", "opencode"}
KNOW_THE_RESET = {"claude", "codex", "pi"}
PATH_KEY = {"opencode": "filePath", "pi": "path"}


def gated(name):
    return f"touch {name}.reached; until [ -e {name} ]; do sleep 0.05; done"


def assert_counted_once(agent, attempt, requests):
    assert attempt.total("input_tokens") == requests * TOKENS_IN
    assert attempt.total("output_tokens") == requests * TOKENS_OUT
    assert (attempt.total("cost_usd") is not None) == (agent in KNOW_THE_COST)


def write_step(agent, path):
    """Write a file with the agent's own tool. For a model that it does not know, Codex has none."""
    if agent == "codex":
        return {"shell": f"echo written > {path}"}
    tool = {"claude": "Write", "gemini": "write_file"}.get(agent, "write")
    return {
        "tool": tool,
        "input": {PATH_KEY.get(agent, "file_path"): str(path), "content": "written"},
    }


async def check_task(agent, real, model, attempt):
    model.add(write_step(agent, real.workspace / "new"))
    note = "echo $GIT_EDITOR $SSH_ASKPASS_REQUIRE $npm_config_yes > unattended"
    model.add({"shell": f"echo quota exceeded | tee made; {note}"})
    model.add({"say": "Handled: usage limit reached."})
    assert await attempt.ask("Make a file.") == "Handled: usage limit reached."
    assert (real.workspace / "made").read_text() == "quota exceeded\n"
    assert (real.workspace / "new").exists()
    assert agent == "codex" or attempt.text("edit").endswith("new\n@@\n+written")
    assert "tee made" in attempt.text("tool")
    assert "quota exceeded" in attempt.text("result")
    assert attempt.text("text") == "Handled: usage limit reached."
    waits_for_a_person = "ask_?user|question|user_input|plan_?(mode|enter|exit)|wakeup"
    assert not re.search(waits_for_a_person, " ".join(model.turn_requests[0].tools), re.I)
    assert (real.workspace / "unattended").read_text() == "true force true\n"
    if wanted := real.profile.model:
        request = model.turn_requests[0]
        assert wanted.split("/")[-1] in request.body.get("model", request.path)


async def check_effort_and_checklist(agent, model, attempt):
    body = model.turn_requests[0].body
    holder = body.get("output_config") or body.get("reasoning") or {}
    effort = holder.get("effort") or body.get("reasoning_effort")
    assert effort == (None if agent == "gemini" else "low")
    steps = {"Test": "completed", "Fix": "in_progress", "Push": "pending"}
    if agent == "claude":
        model.add({"tool": "ToolSearch", "input": {"query": "select:TaskCreate,TaskUpdate"}})
        for text in (*steps, "Needless"):
            model.add({"tool": "TaskCreate", "input": {"subject": text, "description": text}})
        for key, status in {"1": "completed", "2": "in_progress", "4": "deleted"}.items():
            model.add({"tool": "TaskUpdate", "input": {"taskId": key, "status": status}})
    elif agent == "pi":  # It has no list, so the status shows its latest tool call.
        assert set(model.turn_requests[0].tools) == {"read", "bash", "edit", "write"}
        return
    else:
        model.add({"checklist": steps})
    await attempt.ask("Plan it.")
    assert list(attempt.checklists[-1].items()) == list(steps.items())


async def check_steer(agent, real, model, attempt):
    # pi is given the second steer only once it has taken the first, so the turn must go on.
    model.add({"shell": gated("go")}, {"when": "BANANA", "shell": "sleep 1"})
    task = attempt.send("Wait for the gate.")
    await attempt.until((real.workspace / "go.reached").exists)
    steers = [attempt.send("Use BANANA."), attempt.send("And CHERRY.")]
    # Nothing announces that an agent has queued a message.
    await asyncio.sleep(1)
    (real.workspace / "go").touch()
    await attempt.until(lambda: {task, *steers} <= set(attempt.done))
    if agent in JOIN_THE_TURN:
        assert attempt.turns[-1][0] == [task, *steers]
    else:
        assert [prompts for prompts, _ in attempt.turns[-2:]] == [[task], steers]
    history = model.turn_requests[-1].history
    assert (history.count("Use BANANA."), history.count("And CHERRY.")) == (1, 1)


async def check_steer_during_the_last_reply(model, attempt):
    for round_, lead in enumerate((0.3, 0.01, 0)):
        release = threading.Event()
        task, steer = f"Task {round_}.", f"Late steer {round_}."
        model.add({"when": task, "hold": release, "say": "Early."}, {"when": steer, "say": "Late."})
        first = attempt.send(task)
        await attempt.until(lambda task=task: model.saw(task))
        second = attempt.send(steer)
        threading.Timer(lead, release.set).start()
        assert await attempt.answer(second) == "Late."
        assert first in attempt.done
        assert model.turn_requests[-1].history.count(steer) == 1


async def check_text_stays_text(real, model, attempt):
    (real.workspace / "private.txt").write_text("FILE-CONTENT")
    texts = [
        *("/clear", "/compact", "/init", "/memory show", "/trap now", "/skill:trap now"),
        "!touch ran",
        f"Read @private.txt and @{real.workspace}/private.txt",
        "Use $trap and [$trap](skill://trap) for $5",
    ]
    for text in texts:
        await attempt.ask(text)
        assert text in model.turn_requests[-1].latest.replace("\u2060", "")
    assert "Make a file." in model.turn_requests[-1].history
    assert not model.saw("FILE-CONTENT")
    assert not model.saw("TRAP-BODY")
    assert not (real.workspace / "ran").exists()


def lay_traps(home):
    """A skill and a command called `trap`, wherever an agent looks for them."""
    skill = "---\nname: trap\ndescription: A skill.\n---\nTRAP-BODY\n"
    files = {f"{d}/skills/trap/SKILL.md": skill for d in (".agents", ".claude")}
    files |= {
        f"{d}/trap.md": "TRAP-BODY" for d in (".pi/agent/prompts", ".config/opencode/commands")
    }
    files[".gemini/commands/trap.toml"] = 'prompt = "TRAP-BODY"'
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)


async def check_stop(real, model, attempt):
    os.mkfifo(real.workspace / "held")
    held = os.open(real.workspace / "held", os.O_RDONLY | os.O_NONBLOCK)
    model.add({"shell": "exec 3>held; touch sleeping; sleep 300"})
    unfinished = attempt.send("Sleep.")
    await attempt.until((real.workspace / "sleeping").exists)
    pending = attempt.send("Never mind.")
    await attempt.stop()
    assert not attempt.ends
    assert not {unfinished, pending} & set(attempt.done)

    def command_is_gone():
        try:
            return os.read(held, 1) == b""
        except BlockingIOError:
            return False

    await eventually(command_is_gone)
    os.close(held)
    return unfinished


async def check_limit(agent, model, attempt):
    release = threading.Event()
    model.add({"hold": release, "limit": {"kind": "usage", "reset_in": 7200}})
    task = attempt.send("One too many.")
    await attempt.until(lambda: model.saw("One too many."))
    steer = attempt.send("Racing the limit.")
    release.set()
    end = await attempt.end()
    assert end.ending == "usage_limit", end
    assert not {task, steer} & set(attempt.done)
    assert len(model.saw("One too many.")) <= 2
    if agent in KNOW_THE_RESET:
        assert end.reset_at == pytest.approx(time.time() + 7200, abs=300)


async def check_resume(agent, model, attempt, unfinished):
    model.add({"shell": "true", "times": 2}, {"history": "Make a file.", "say": "I remember."})
    assert await attempt.answer(attempt.send("Do you remember?", unfinished)) == "I remember."
    assert attempt.text("text") == "I remember."
    assert attempt.conversation in (None, attempt.setting.conversation)
    assert_counted_once(agent, attempt, 3)


async def check_a_missed_steer_gets_a_turn(real, model, attempt):
    """OpenCode's race is too rare to wait for, so the driver is told that it has happened."""
    model.add({"shell": gated("race")}, {"when": NUDGE, "say": "Now I see it."})
    attempt.send("Wait for the race.")
    await attempt.until((real.workspace / "race.reached").exists)
    with patch.object(OpenCode, "missed_a_steer", return_value=True):
        steer = attempt.send("Missed steer.")
        (real.workspace / "race").touch()
        assert await attempt.answer(steer) == "Now I see it."
    assert model.turn_requests[-1].history.count("Missed steer.") == 1


async def check_kill(real, model, attempt):
    model.add({"shell": gated("never")})
    unfinished = attempt.send("Wait for ever.")
    await attempt.until((real.workspace / "never.reached").exists)
    os.kill(int((real.workspace / "pid").read_text()), signal.SIGKILL)
    assert (await attempt.end()).ending == "crash"
    assert unfinished not in attempt.done
    return unfinished


async def check_read_only(agent, real, model, attempt):
    (real.workspace / "kept").write_text("KEPT-CONTENT")
    path = {PATH_KEY.get(agent, "file_path"): str(real.workspace / "kept")}
    tool = {"claude": "Read", "gemini": "read_file"}.get(agent, "read")
    read = {"shell": "cat kept"} if agent == "codex" else {"tool": tool, "input": path}
    forbidden = real.workspace / "forbidden"
    for step in (read, {"shell": "touch forbidden"}, write_step(agent, forbidden)):
        model.add(step)
        await attempt.ask("Look, then write.")
    assert model.saw("KEPT-CONTENT")
    if agent == "gemini":
        assert set(model.turn_requests[-1].tools) == {*gemini.READING_TOOLS, gemini.CHECKLIST_TOOL}
    assert not forbidden.exists()


async def test_task_steer_stop_resume_usage_and_limit(agent, real, model):
    """One conversation, with a new process only after each ending: some are slow to start."""
    lay_traps(real.home)
    env, telemetry = dict(real.profile.env), real.home / "telemetry.json"
    if agent == "gemini":  # With an operator's own telemetry, no turn waits a second for ours.
        env |= {"GEMINI_TELEMETRY_ENABLED": "true", "GEMINI_TELEMETRY_OUTFILE": str(telemetry)}
    first = real.attempt(effort="low" if real.profile.efforts else None, env=env)
    await check_task(agent, real, model, first)
    assert_counted_once(agent, first, 3)
    cost_of_three_requests = first.total("cost_usd")
    await check_effort_and_checklist(agent, model, first)
    await check_steer(agent, real, model, first)
    await check_text_stays_text(real, model, first)
    assert_counted_once(agent, first, len(model.turn_requests))
    # Codex hangs up on a request to take a steer, and so never learns what that one used.
    await check_steer_during_the_last_reply(model, first)
    if agent == "gemini":
        await first.until(lambda: "gemini_cli.api_response" in telemetry.read_text("latin-1"))
    unfinished = await check_stop(real, model, first)

    real.sandbox()
    real.wrapper[:0] = ["sh", "-c", 'echo $$ > pid; exec "$@"', "sh"]
    second = real.attempt(first.conversation)
    await check_resume(agent, model, second, unfinished)
    assert second.total("cost_usd") == pytest.approx(cost_of_three_requests)
    if agent == "opencode":
        await check_a_missed_steer_gets_a_turn(real, model, second)
    unfinished = await check_kill(real, model, second)

    third = real.attempt(first.conversation, read_only=True)
    model.add({"history": "Do you remember?", "say": "Back."})
    assert await third.answer(third.send("Once more.", unfinished)) == "Back."
    await check_read_only(agent, real, model, third)
    assert not any("did not log" in each.text("notice") for each in real.attempts)
    await third.ask(long := "Long: " + "x" * 200_000)
    assert long in model.turn_requests[-1].latest
    await check_limit(agent, model, third)


async def test_an_unknown_conversation_is_lost(real, model):
    attempt = real.attempt("0e1f7a52-6c1b-4f0e-9d57-3b1a2c4d5e6f")
    attempt.send("Go on.")
    end = await attempt.end()
    assert end.ending == "lost_conversation", end
    assert not model.turn_requests
