"""Agents that will not start, die, babble or hang, on every protocol."""

import asyncio
import os

import pytest

from forgebot_agents.drivers import piped
from forgebot_agents.drivers.lines import MAX_LINE_BYTES
from forgebot_agents.profiles import PROTOCOLS, Profile

PIPED = ["claude", "codex", "pi", "acp"]

# The least that each protocol needs. `work()` runs in the turn, and gives the answer.
AGENT = """
import json, os, signal, sys, time
def out(**message): print(json.dumps(message), flush=True)
def work():
    {work}
def note(method, **params): out(method=method, params=dict(threadId="t", sessionId="t", **params))
for line in sys.stdin:
    got = json.loads(line)
    kind = got.get("method") or got.get("type")
    if kind == "user":
        out(type="command_lifecycle", command_uuid=got["uuid"], state="started")
        out(type="result", subtype="success", result=work(), user_message_uuids=[got["uuid"]])
    elif kind == "prompt":
        out(type="agent_start")
        out(type="message_end", message=dict(role="user", content=got["message"]))
        out(type="message_end", message=dict(role="assistant", content=[dict(text=work())]))
        out(type="agent_settled")
    elif kind == "turn/start":
        out(id=got["id"], result=dict())
        note("turn/started", turn=dict(id="1"))
        note("item/started", item=dict(clientId=got["params"]["clientUserMessageId"]))
        note("item/completed", item=dict(type="agentMessage", text=work()))
        note("turn/completed", turn=dict(id="1", status="completed"))
    elif kind == "session/prompt":
        chunk = dict(sessionUpdate="agent_message_chunk", content=dict(text=work()))
        note("session/update", update=chunk)
        out(id=got["id"], result=dict(stopReason="end_turn"))
    elif kind and "id" in got:
        out(id=got["id"], result=dict(thread=dict(id="t"), sessionId="t"))
"""

GARBAGE = r"""
    sys.stdout.buffer.write(b'Update available!\n\xff\xfe\n\n[1]\nnull\n{"cut": \n' * 50)
    sys.stdout.buffer.write(b"[" * 100000 + b"\n")
    for bad in (None, 7, "x", [[]], dict(a=[])):
        for name in ("assistant", "user", "system", "message_end", "response", bad):
            out(type=name, message=bad, id=[bad], method=bad, params=bad, error=bad)
        note("item/started", item=bad)
        note("session/update", update=bad)
    return "fine"
"""


@pytest.fixture(autouse=True)
def nothing_is_raised_in_the_loop(caplog):
    yield
    assert not [r for r in caplog.get_records("call") if r.levelname == "ERROR"]


def agent(bench, protocol, work):
    return bench.fake(protocol, AGENT.format(work=work.strip()))


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_missing_program(bench, protocol):
    bench.profile = Profile(protocol=protocol, command=("no-such-agent",), ready_pattern=">")
    attempt = bench.attempt()
    attempt.send("go")
    end = await attempt.end()
    assert (end.ending, attempt.takes) == ("launch", [])
    assert "no-such-agent was not found" in end.detail


@pytest.mark.parametrize("protocol", [*PIPED, "terminal"])
async def test_an_exit_before_the_protocol(bench, protocol):
    attempt = bench.fake(protocol, "print('{}'); exit('unknown option')", ready_pattern=">")
    attempt.send("x" * 200_000)
    end = await attempt.end()
    assert end.ending == "launch"
    assert "unknown option" in end.detail


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("sandboxed", [False, True])
async def test_a_kill_before_the_protocol_is_a_crash(bench, protocol, sandboxed):
    if sandboxed:
        bench.sandbox()
    bench.profile = Profile(
        protocol=protocol, command=("sh", "-c", "kill -9 $$"), ready_pattern=">"
    )
    attempt = bench.attempt()
    attempt.send("go")
    end = await attempt.end()
    assert end.ending == "crash"
    assert "signal 9" in end.detail


@pytest.mark.parametrize("protocol", PIPED)
async def test_a_program_that_never_answers(bench, protocol, monkeypatch):
    monkeypatch.setattr(piped, "START_SECONDS", 0.1)
    attempt = bench.fake(protocol, "import time; time.sleep(600)")
    attempt.send("x" * 200_000)
    assert (await attempt.end()).ending == "launch"


@pytest.mark.parametrize("protocol", PIPED)
async def test_a_death_in_the_turn(bench, protocol):
    attempt = agent(bench, protocol, "exit('noise ' * 100000 + 'rate limit of the disk')")
    attempt.send("go")
    end = await attempt.end()
    assert (end.ending, attempt.done) == ("crash", [])
    assert end.detail.endswith("rate limit of the disk")
    assert len(end.detail) < 5000


@pytest.mark.parametrize("protocol", PIPED)
async def test_garbage_between_protocol_lines(bench, protocol):
    attempt = agent(bench, protocol, GARBAGE)
    assert [await attempt.ask("go"), await attempt.ask("again")] == ["fine", "fine"]
    assert 0 < attempt.text("notice").count("Update available!") < 20
    assert not attempt.usages


@pytest.mark.parametrize("protocol", PIPED)
async def test_a_long_line_is_read_and_one_past_the_bound_is_skipped(bench, protocol):
    attempt = agent(bench, protocol, f"out(x='x' * {MAX_LINE_BYTES}); return 'é' * 200_000")
    assert await attempt.ask("go") == "é" * 200_000  # Escaped, that is 1.2 MB.
    assert attempt.text("notice") == "Skipped a line of more than 16 MiB."


async def test_agents_that_hang_on_stop_are_killed(bench):
    hang = "signal.signal(15, signal.SIG_IGN); print(os.getpid(), flush=True); time.sleep(600)"
    attempts = [agent(bench, protocol, hang) for protocol in PIPED]
    for attempt in attempts:
        attempt.send("go")
        await attempt.until(lambda attempt=attempt: attempt.text("notice"))
    await asyncio.gather(*(attempt.stop() for attempt in attempts * 2))
    for attempt in attempts:
        assert (attempt.done, attempt.ends) == ([], [])
        with pytest.raises(ProcessLookupError):
            os.kill(int(attempt.text("notice")), 0)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("steps", [0, 1, 3])
async def test_a_stop_during_the_start(bench, protocol, steps):
    attempt = bench.fake(protocol, "import time; time.sleep(600)", ready_pattern=">")
    attempt.send("go")
    for _ in range(steps):
        await asyncio.sleep(0)
    await attempt.stop()
    assert (attempt.done, attempt.ends) == ([], [])
