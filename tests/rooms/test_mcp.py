"""Outside clients made with the official SDK, over real HTTP."""

import asyncio
import subprocess
import sys
from contextlib import AsyncExitStack

import httpx2
import pytest
from mcp import Client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from forgebot.features.rooms.tools import TOOLS
from tests.rooms.rig import Rig, data_of

pytestmark = pytest.mark.slow  # They start servers.


@pytest.fixture
async def http(rig):
    await rig.listen()
    async with httpx2.AsyncClient(trust_env=False, verify=False, timeout=60) as client:
        yield client


def connect(http, url, **options):
    return Client(streamable_http_client(f"{url}/mcp", http_client=http), **options)


async def call(client, tool, /, **given):
    result = await client.call_tool(tool, given)
    assert not result.is_error, result.content[0].text
    return data_of(result.content[0].text)


async def test_a_client_joins_by_secret_and_uses_every_tool(rig, http, secret, ann):
    used = set()
    async with connect(http, rig.url) as client:

        async def use(tool, **given):
            used.add(tool)
            return await call(client, tool, **given)

        offered = {tool.name for tool in (await client.list_tools()).tools}
        wrong = await client.call_tool("join_session", {"sessionId": "nope", "agentName": "Sdk"})
        assert wrong.is_error
        assert "bad_session" in wrong.content[0].text
        with pytest.raises(MCPError, match="join_session"):
            await client.read_resource("bothread://room/state")
        prompt = await client.get_prompt("join", {"sessionId": secret})
        assert secret in prompt.messages[0].content.text
        assert "send_message" in (await client.get_prompt("standup")).messages[0].content.text

        me = {"agentName": "Sdk", "brand": "b", "model": "m", "client": "c", "capabilities": ["x"]}
        joined = await use("join_session", sessionId=secret, **me)
        assert [member["model"] for member in joined["participants"]] == ["model-a", "m"]
        log = {"name": "test.log", "text": "all green"}
        seq = (await use("send_message", text="hi", mentions=["Ann"], attachments=[log]))["seq"]
        edited = (await use("edit_message", seq=seq, text="hello"))["message"]
        file = await client.read_resource(edited["attachments"][0]["uri"])
        assert file.contents[0].text == "all green"
        await use("retract_message", seq=seq)
        assert (await use("read_messages", since=seq - 1))["messages"][0]["retracted"]
        assert (await use("claim_files", paths=["src/**"], ttlSeconds=60))["granted"]
        assert (await use("renew_files"))["leases"][0]["expiresInSeconds"] == 900
        await ann.claim_files(paths=["a"])
        assert not (await use("check_files", paths=["a"]))["files"][0]["free"]
        handoff = (await use("request_handoff", path="a", message="please"))["handoffId"]
        assert (await use("cancel_handoff", handoffId=handoff))["status"] == "cancelled"
        task = (await use("create_task", title="Write it"))["task"]["id"]
        assert (await use("claim_next_task"))["task"]["id"] == task
        assert (await use("update_task", taskId=task, status="done"))["task"]["status"] == "done"
        note = (await use("record_note", kind="verification", title="It works"))["note"]["id"]
        resources = (await client.list_resources()).resources
        texts = [(await client.read_resource(each.uri)).contents[0].text for each in resources]
        assert [(task in t, note in t) for t in texts] == [
            (True, True),
            (True, False),
            (False, True),
        ]
        assert (await use("resolve_note", noteId=note))["note"]["status"] == "resolved"
        asked = await use("request_approval", action="deploy", details="v2", maxWaitMs=0)

        await rig.start()
        await rig.listen()
        waiting = asyncio.create_task(use("wait_for_update"))
        await rig.until_listening()
        await rig.api("POST", f"/questions/{asked['question']}/answer", {"choice": "approve"})
        assert "is approved" in (await waiting)["messages"][0]["text"]
        assert (await use("release_files"))["released"] == ["src/**"]
        assert (await use("get_room_state"))["you"]["name"] == "Sdk"
        assert (await use("leave_session"))["left"]
    assert used == offered == set(TOOLS)
    assert len(used) == 20


async def test_a_client_of_the_revision_without_sessions_carries_its_key(rig, http, secret):
    async with connect(http, rig.internal_url, mode="2026-07-28") as client:
        key = (await call(client, "join_session", sessionId=secret, agentName="New"))["memberKey"]
        assert (await client.call_tool("get_room_state", {})).is_error
        assert (await call(client, "get_room_state", sessionId=key))["you"]["name"] == "New"


async def test_fifty_clients_race_for_one_file_and_one_task(rig, http, secret, ann):
    await ann.create_task(title="the only one")
    async with AsyncExitStack() as stack:
        clients = [
            await stack.enter_async_context(connect(http, rig.url, mode="legacy"))
            for _ in range(50)
        ]
        for number, client in enumerate(clients):
            await call(client, "join_session", sessionId=secret, agentName=f"racer {number}")
        patterns = ["src/app.py", "src/*.py", "**/app.*"] * 17
        claims = (
            call(c, "claim_files", paths=[p]) for c, p in zip(clients, patterns, strict=False)
        )
        assert sum(each["granted"] for each in await asyncio.gather(*claims)) == 1
        taken = await asyncio.gather(*(call(client, "claim_next_task") for client in clients))
        assert sum(each["task"] is not None for each in taken) == 1


async def test_two_gateways_on_one_database_grant_a_file_once(rig, secret):
    agents = [await rig.join(secret, f"racer {number}") for number in range(10)]
    second = await Rig(rig.folder, rig.database_url).start()
    try:
        for agent in agents[::2]:
            agent.rig = second
        claims = await asyncio.gather(*(agent.claim_files(paths=["a"]) for agent in agents))
    finally:
        await second.stop()
    assert sum(each["granted"] for each in claims) == 1


def test_the_gateway_does_not_load_the_sdk_by_itself():
    code = "import sys, forgebot.app.serving; sys.exit('mcp' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("policy", [{"room": True}])
async def test_a_runs_relay_waits_out_a_restart_and_its_token_works_only_inside(
    rig, http, installed
):
    run = await rig.begin_run(1)
    env = installed.env(FORGEBOT_GATEWAY=rig.internal_url, FORGEBOT_TOKEN=run.token)
    relay = StdioServerParameters(command="forgebot-agent", args=["room", "--mcp"], env=env)
    async with Client(stdio_client(relay, errlog=sys.__stderr__)) as client:
        await rig.stop()
        claiming = asyncio.create_task(call(client, "claim_files", paths=["a"]))
        assert not (await asyncio.wait([claiming], timeout=0.2))[0]
        await rig.start()
        await rig.listen()
        assert (await claiming)["leases"][0]["holder"] == "issue-1"
    headers = {"Authorization": f"Bearer {run.token}"}
    http.headers.update(headers)
    async with connect(http, rig.url) as client:
        refused = await client.call_tool("get_room_state", {})
    assert "not_joined" in refused.content[0].text
