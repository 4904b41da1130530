"""An ACP agent that forgebot knows nothing about."""

import json

import pytest
from acp import PROTOCOL_VERSION, schema

AGENT = """
import json, sys
def out(**message): print(json.dumps(message), flush=True)
def update(**update): out(method="session/update", params=dict(sessionId="s", update=update))
def ask(method, **params):
    out(id="q", method=method, params=params)
    return hear(sys.stdin.readline())
def hear(line):
    with open("heard", "a") as log: log.write(line)
    return json.loads(line)
model, cost = None, 0
for line in sys.stdin:
    got = hear(line)
    params, result = got["params"], dict(sessionId="s")
    if got["method"] == "initialize":
        result = dict(agentCapabilities=dict(loadSession="--forgetful" not in sys.argv))
    elif got["method"] == "session/load":
        cost = 10
        if "--options" in sys.argv:
            result = dict(configOptions=[dict(id="m", category="model")])
    elif got["method"] == "session/cancel":
        out(id=hanging, result=dict(stopReason="cancelled"))
        continue
    elif got["method"] == "session/set_model":
        model = params["modelId"]
    elif got["method"] == "session/prompt":
        if (text := params["prompt"][0]["text"]).startswith("{"):
            out(id=got["id"], **json.loads(text))
            continue
        if text == "hang":
            hanging = got["id"]
            continue
        options = [dict(kind=kind, optionId=kind) for kind in ("reject_once", "allow_once")]
        chosen = ask("session/request_permission", options=options)["result"]["outcome"]["optionId"]
        refusal = ask("fs/read_text_file", path="x")["error"]["code"]
        for word in (sys.argv[1], model, chosen, refusal):
            update(sessionUpdate="agent_message_chunk", content=dict(text=f"{word};"))
        update(sessionUpdate="usage_update", cost=dict(amount=(cost := cost + 1), currency="USD"))
        update(sessionUpdate="plan", entries=[dict(content="Look", status="completed")])
        result = dict(stopReason="end_turn", usage=dict(inputTokens=7))
    out(id=got.get("id"), result=result)
"""


async def test_a_command_is_all_that_a_new_agent_needs(bench):
    attempt = bench.fake("acp", AGENT, "--acp", model="big", effort="high")
    for _ in range(2):
        assert await attempt.ask("go") == "--acp;big;allow_once;-32601;"
    assert attempt.conversation == "s"
    assert attempt.checklists == [{"Look": "completed"}]
    assert "no effort 'high'" in attempt.text("notice")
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
        ({"result": {"stopReason": "max_tokens"}}, "failure", "output limit"),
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


async def test_what_is_written_follows_the_protocols_schema(bench):
    await bench.fake("acp", AGENT, "--acp").ask("go")
    resumed = bench.fake("acp", AGENT, "--options", conversation="s", model="big")
    await resumed.ask("go")
    resumed.send("hang")
    await resumed.until(lambda: len(resumed.takes) == 2)
    await resumed.stop()
    shapes = {
        "initialize": schema.InitializeRequest,
        "session/new": schema.NewSessionRequest,
        "session/load": schema.LoadSessionRequest,
        "session/set_config_option": schema.SetSessionConfigOptionSelectRequest,
        "session/prompt": schema.PromptRequest,
        "session/cancel": schema.CancelNotification,
    }
    written = list(map(json.loads, (bench.workspace / "heard").read_text().splitlines()))
    assert {message.get("method") for message in written} == {*shapes, None}
    assert written[0]["params"]["protocolVersion"] == PROTOCOL_VERSION
    for message in written:
        assert message["jsonrpc"] == "2.0"
        assert ("id" in message) == (message.get("method") != "session/cancel")
        if "method" in message:
            shapes[message["method"]].model_validate(message["params"])
        elif "result" in message:
            schema.RequestPermissionResponse.model_validate(message["result"])
        else:
            schema.Error.model_validate(message["error"])


async def test_geminis_max_tokens_is_an_overflow(bench):
    attempt = bench.fake("acp", AGENT, dialect="gemini")
    attempt.send(json.dumps({"result": {"stopReason": "max_tokens"}}))
    assert (await attempt.end()).ending == "overflow"
