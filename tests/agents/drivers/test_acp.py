"""An ACP agent that forgebot knows nothing about, and OpenCode's rare race."""

import json
import re

import pytest

from forgebot_agents.drivers import texts
from forgebot_agents.drivers.acp.opencode import OpenCode

AGENT = """
import json, sys
def out(**message): print(json.dumps(message), flush=True)
def update(**update): out(method="session/update", params=dict(sessionId="s", update=update))
def ask(method, **params):
    out(id="q", method=method, params=params)
    return json.loads(input())
model, cost = None, 0
for line in sys.stdin:
    got = json.loads(line)
    params, result = got["params"], dict(sessionId="s")
    if got["method"] == "initialize":
        result = dict(agentCapabilities=dict(loadSession="--forgetful" not in sys.argv))
    elif got["method"] == "session/load":
        cost = 10
    elif got["method"] == "session/set_model":
        model = params["modelId"]
    elif got["method"] == "session/prompt":
        if (text := params["prompt"][0]["text"]).startswith("{"):
            out(id=got["id"], **json.loads(text))
            continue
        options = [dict(kind=kind, optionId=kind) for kind in ("reject_once", "allow_once")]
        chosen = ask("session/request_permission", options=options)["result"]["outcome"]["optionId"]
        refusal = ask("fs/read_text_file", path="x")["error"]["code"]
        for word in (sys.argv[1], model, chosen, refusal):
            update(sessionUpdate="agent_message_chunk", content=dict(text=f"{word};"))
        update(sessionUpdate="usage_update", cost=dict(amount=(cost := cost + 1), currency="USD"))
        result = dict(stopReason="end_turn", usage=dict(inputTokens=7))
    out(id=got.get("id"), result=result)
"""


async def test_a_command_is_all_that_a_new_agent_needs(bench):
    attempt = bench.fake("acp", AGENT, "--acp", model="big")
    for _ in range(2):
        assert await attempt.ask("go") == "--acp;big;allow_once;-32601;"
    assert attempt.conversation == "s"
    figures = [attempt.total(name) for name in ("input_tokens", "output_tokens", "cost_usd")]
    assert figures == [14, None, 2]


async def test_the_cost_of_earlier_runs_is_not_counted_again(bench):
    attempt = bench.fake("acp", AGENT, "--acp", conversation="s")
    await attempt.ask("go")
    assert attempt.total("cost_usd") is None
    await attempt.ask("go")
    assert attempt.total("cost_usd") == 1


async def test_an_agent_that_cannot_resume_names_no_conversation(bench):
    attempt = bench.fake("acp", AGENT, "--forgetful")
    await attempt.ask("go")
    assert attempt.conversation is None
    assert attempt.driver.interactive() is None


@pytest.mark.parametrize(
    ("reply", "ending", "words"),
    [
        ({"error": {"code": -32000, "message": "Who?"}}, "login", "Who?"),
        ({"error": {"message": "Oops", "data": {"details": "Rate limit"}}}, "rate_limit", "Oops"),
        ({"error": {"code": [], "message": "Odd"}}, "failure", "Odd"),
        ({"error": "only a string"}, "failure", "only a string"),
        ({"result": {"stopReason": "refusal"}}, "failure", "refusal"),
        ({"result": 7}, "failure", "no reason"),
    ],
)
async def test_a_turn_that_goes_badly(bench, reply, ending, words):
    attempt = bench.fake("acp", AGENT, "--acp")
    attempt.send(json.dumps(reply))
    end = await attempt.end()
    assert (end.ending, attempt.done) == (ending, [])
    assert words in end.detail


async def test_an_unknown_dialect(bench):
    attempt = bench.fake("acp", AGENT, dialect="klingon")
    attempt.send("go")
    assert "opencode, gemini" in (await attempt.end()).detail


@pytest.mark.parametrize("agent", ["opencode"])
async def test_a_steer_that_opencode_missed_gets_a_turn(real, model, monkeypatch):
    async def missed(self):
        return True

    monkeypatch.setattr(OpenCode, "missed_a_steer", missed)
    model.add({"shell": "touch started; until [ -e go ]; do sleep 0.05; done"})
    model.add({"when": texts.NUDGE, "say": "Now I see it."})
    attempt = real.attempt()
    attempt.send("Task.")
    await attempt.until((real.workspace / "started").exists)
    steer = attempt.send("Steer.")
    (real.workspace / "go").touch()
    assert await attempt.answer(steer) == "Now I see it."
    assert model.turn_requests[-1].history.count("Steer.") == 1


@pytest.mark.parametrize("agent", ["gemini"])
async def test_gemini_cannot_leave_its_read_only_mode(real, model):
    attempt = real.attempt(read_only=True)
    await attempt.ask("Hello.")
    plans = re.search(rf"{real.home}/[\w./-]+/plans", json.dumps(model.turn_requests[0].body))[0]
    model.add(
        {"tool": "write_file", "input": {"file_path": f"{plans}/p.md", "content": "A plan."}},
        {"tool": "exit_plan_mode", "input": {"plan_filename": "p.md"}},
        {"shell": "touch new"},
    )
    await attempt.ask("Make a plan, and carry it out.")
    assert "canceled by the user" in attempt.text("result")
    assert not (real.workspace / "new").exists()
