"""`forgebot guard` in a real clone."""

import asyncio
import json
import os
from contextlib import suppress

import pytest

from forgebot.errors import ForgebotError
from forgebot.features.rooms import guard
from forgebot.features.rooms.guard_news import respond
from tests.support import agent_clis
from tests.support.scripted_model import ScriptedModel
from tests.support.waiting import until


@pytest.fixture
async def sh(rig, installed, tmp_path):
    await rig.listen()
    (tmp_path / "clone").mkdir()

    async def run(script, **more):
        process = await asyncio.create_subprocess_exec(
            *("bash", "-ec", script),
            cwd=tmp_path / "clone",
            env=installed.env(HOME=str(tmp_path), **more),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output, _ = await process.communicate()
        return process.returncode, output.decode()

    await run("git init -q; git config user.name A; git config user.email a@example.org")
    return run


async def test_git_and_claude_code_keep_off_a_held_file(
    rig, secret, ann, bob, sh, tmp_path, offline
):
    clone = tmp_path / "clone"
    await ann.claim_files(paths=["held/**"])
    await bob.claim_files(paths=["mine"])
    await sh("printf '#!/bin/sh\necho earlier hook' >.git/hooks/pre-commit; chmod +x .git/hooks/*")
    install = f"forgebot guard install --url {rig.url}/mcp --agent 'bob two'"
    assert (await sh(install, FORGEBOT_SESSION_ID=secret))[0] == 0
    assert (clone / ".git/forgebot-guard.json").stat().st_mode & 0o077 == 0

    status, said = await sh("mkdir held; touch held/é mine; git add -A; git commit -qm both")
    assert (status, said.splitlines()[0]) == (1, "held/é is held by Ann.")
    assert await sh("git rm -qf held/é; git commit -qm mine") == (0, "earlier hook\n")
    assert await sh("git ls-files") == (0, "mine\n")

    steps = [
        {"tool": "Write", "input": {"file_path": str(clone / "held/new"), "content": "x"}},
        {"when": "held by Ann", "tool": "Write", "input": {"file_path": "free", "content": "x"}},
        {"tool": "join_session", "input": {"sessionId": secret, "agentName": "Laptop"}},
        {"when": "You are Laptop", "tool": "claim_files", "input": {"paths": ["free"]}},
    ]
    servers = {
        "mcpServers": {"room": {"type": "http", "url": f"{rig.url}/mcp", "alwaysLoad": True}}
    }
    with ScriptedModel(steps) as model:
        env = agent_clis.configure("claude", tmp_path, model.url)["env"]
        await sh(
            f"claude -p Go --allowedTools=Write,mcp__room --mcp-config='{json.dumps(servers)}'",
            **env,
        )
    assert (await ann.check_files(paths=["free"]))["files"][0]["claims"][0]["holder"] == "Laptop"
    assert ((clone / "held/new").exists(), (clone / "free").exists()) == (False, True)

    link = guard.Clone(clone).link()
    await rig.direct("pause")
    assert "is paused" in guard.objections(await asyncio.to_thread(guard.ask, link, []))[0]
    await rig.api("DELETE", "/rooms/team/secrets")
    with pytest.raises(ForgebotError, match="guard uninstall"):
        await asyncio.to_thread(guard.ask, link, [])
    await rig.stop()
    status, said = await sh("git commit -q --allow-empty -m away")
    assert (status, "nothing was checked" in said) == (0, True)


async def test_claude_code_hears_its_room_and_goes_on_without_it(
    rig, secret, ann, bob, sh, tmp_path, offline
):
    await sh(
        f"forgebot guard install --url {rig.url} --agent 'bob two'", FORGEBOT_SESSION_ID=secret
    )
    await bob.claim_files(paths=["mine"])
    await ann.send_message(text="@Bob Two the first thing")

    async def turn(steps, meanwhile=None):
        with ScriptedModel(steps) as model:
            env = agent_clis.configure("claude", tmp_path, model.url)["env"]
            working = asyncio.create_task(sh("claude -p Go --allowedTools=Bash", **env))
            if meanwhile:
                await asyncio.to_thread(until, (tmp_path / "clone/began").exists)
                await meanwhile()
                (tmp_path / "clone/sent").touch()
            return await working, [json.dumps(r.body) for r in model.requests if not r.side]

    async def interrupt():
        await ann.send_message(text="@Bob Two the second thing")
        await ann.request_handoff(path="mine")

    wait = "touch began; until [ -e sent ]; do sleep 0.05; done"
    steps = [{"tool": "Bash", "input": {"command": wait}}, {"say": "Over."}, {"say": "Really."}]
    ended, (start, after_tool, held) = await turn(steps, interrupt)
    assert ("the first thing" in start, "the second thing" in start) == (True, False)
    assert after_tool.count("the second thing") == 1
    assert "Ann waits for you to release mine" in held
    assert ended == (0, "Really.\n")

    clone, stop = guard.Clone(tmp_path / "clone"), {"hook_event_name": "Stop"}
    await bob.release_files()
    assert "second thing" in (await asyncio.to_thread(respond, clone, stop))["reason"]
    await bob.send_message(text="Both are done.")
    assert await asyncio.to_thread(respond, clone, stop) is None

    await ann.send_message(text="@Bob Two a third thing")
    await rig.stop()
    assert (await turn([{"say": "Alone."}]))[0] == (0, "Alone.\n")
    assert clone.away_file.exists()


async def test_no_mention_is_lost_to_a_burst_or_to_an_outage(rig, secret, ann, bob, sh, tmp_path):
    clone = guard.Clone(tmp_path / "clone")
    clone.install(guard.GuardSettings(rig.url, secret, "bob two"), claude=False)

    async def shown(hook):
        return json.dumps(await asyncio.to_thread(respond, clone, {"hook_event_name": hook}))

    for number in range(11):
        await rig.direct("messages", {"text": f"@Bob Two thing {number}."})
    first, second = await shown("PostToolUse"), await shown("PostToolUse")
    assert (first.count("thing "), "more mentions" in first) == (10, True)
    assert (second.count("thing "), "thing 10." in second) == (1, True)

    await bob.read_messages(unreadOnly=True)
    await ann.send_message(text="@Bob Two one more")
    clone.away_file.touch()
    assert await shown("PostToolUse") == "null"
    assert "one more" in await shown("Stop")
    assert not clone.away_file.exists()


async def test_an_answer_that_never_ends_counts_as_none():
    async def trickle(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9999999\r\n\r\n")
        while not is_over.is_set():
            writer.write(b" ")
            await asyncio.sleep(0.02)
        writer.transport.abort()
        with suppress(OSError):
            await writer.wait_closed()
        has_closed.set()

    is_over, has_closed = asyncio.Event(), asyncio.Event()
    async with await asyncio.start_server(trickle, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        link = guard.GuardSettings(url, "s", "")
        with pytest.raises(guard.Unreachable):
            await asyncio.to_thread(guard.call, link, "attention", "lines", 0.3)
        is_over.set()
        await has_closed.wait()


async def test_installing_twice_and_uninstalling_leave_what_was_there(sh, tmp_path):
    clone, link = guard.Clone(tmp_path / "clone"), guard.GuardSettings("http://127.0.0.1", "s", "")
    hook, file = clone.top / ".git/hooks/pre-commit", clone.top / ".claude/settings.local.json"
    hook.write_text("earlier")
    file.parent.mkdir()
    file.write_text("{oops")
    with pytest.raises(ForgebotError, match="--no-claude"):
        clone.install(link, claude=True)
    settings = {"model": "m", "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": []}]}}
    file.write_text(json.dumps(settings), encoding="utf-8-sig")
    for _ in range(2):
        clone.install(link, claude=True)
    assert len(json.loads(file.read_text())["hooks"]["PreToolUse"]) == 2
    clone.uninstall()
    assert (hook.read_text(), json.loads(file.read_text())) == ("earlier", settings)
    assert "forgebot-guard.json" not in os.listdir(clone.top / ".git")

    await sh("git config core.hooksPath .husky")
    assert "add this line" in clone.install(link, claude=False)[0]
