"""`python -m tests.benchmarks.rooms`: how soon a message wakes fifty waiting members."""

import asyncio
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import httptools
import uvloop

from tests.benchmarks.gateway.figures import Row, line
from tests.rooms.rig import data_of
from tests.support import installed, network
from tests.support.deployment import Deployment
from tests.support.forge_site import GiteaSite
from tests.support.gitea import Gitea

WAITING, ROUNDS, WARM_UP, IDLE_CALLS = 50, 25, 3, 10
MOST_RATIO = 5
VERSION = "2025-11-25"


class Member(asyncio.Protocol):
    """A bare MCP client. Fifty of the SDK's in one process would mostly time each other."""

    def __init__(self):
        self._parser, self._session = httptools.HttpResponseParser(self), ""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_header(self, name, value):
        if name.lower() == b"mcp-session-id":
            self._session = (
                f"Mcp-Session-Id: {value.decode()}\r\nMcp-Protocol-Version: {VERSION}\r\n"
            )

    def on_body(self, data):
        self._body += data

    def on_message_complete(self):
        self._answer.set_result((time.perf_counter(), self._body))

    def ask(self, method, params):
        """A future of the time at which the answer came, and its body."""
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        self._body, self._answer = b"", asyncio.get_running_loop().create_future()
        self.transport.write(
            f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            f"{self._session}\r\n{body}".encode()
        )
        return self._answer

    def call(self, tool, **given):
        return self.ask("tools/call", {"name": tool, "arguments": given})


def data_in(body):
    return data_of(json.loads(body)["result"]["content"][0]["text"])


async def join(port, secret, name):
    _, member = await asyncio.get_running_loop().create_connection(Member, "127.0.0.1", port)
    hello = {"protocolVersion": VERSION, "capabilities": {}}
    await member.ask("initialize", hello | {"clientInfo": {"name": "bench", "version": "1"}})
    await member.call("join_session", sessionId=secret, agentName=name)
    return member


async def measure(port, secret):
    """Milliseconds: of each wake, and of each idle call of two tools."""
    members = [await join(port, secret, f"member {n}") for n in range(WAITING)]
    speaker = await join(port, secret, "speaker")
    wakes, idle = [], {"check_files": [], "get_room_state": []}
    for member in members:
        await member.call("read_messages", unreadOnly=True, limit=200)
    for turn in range(WARM_UP + ROUNDS):
        waits = [member.call("wait_for_update") for member in members]
        listening = 0
        while listening < WAITING:
            state = data_in((await speaker.call("get_room_state"))[1])
            listening = sum(each["status"] == "listening" for each in state["participants"])
        for tool, given in (("get_room_state", {}), ("check_files", {"paths": ["a.py"]})):
            for _ in range(IDLE_CALLS):
                began = time.perf_counter()
                at, body = await speaker.call(tool, **given)
                assert data_in(body)
                idle[tool] += [(at - began) * 1000] * (turn >= WARM_UP)
        began = time.perf_counter()
        _, *answers = await asyncio.gather(speaker.call("send_message", text=f"n{turn}"), *waits)
        assert all(data_in(body)["messages"][0]["text"] == f"n{turn}" for _, body in answers)
        wakes += [(at - began) * 1000 for at, _ in answers if turn >= WARM_UP]
    return wakes, idle


def main():
    network.isolate()
    programs = installed.in_place()
    with (
        tempfile.TemporaryDirectory(prefix="fbb-") as folder,
        Gitea(programs.forge) as gitea,
    ):
        bot = Deployment(programs, Path(folder), GiteaSite(gitea))
        try:
            bot.script("true")
            bot.start(webhook=False)
            secret = bot.api("POST", "/v1/rooms", json={"name": "bench"}).json()["session_id"]
            wakes, idle = uvloop.run(measure(int(bot.url.rpartition(":")[2]), secret))
        finally:
            bot.stop()
    light, state = median(idle["check_files"]), median(idle["get_room_state"])
    rows = [
        Row("Message to wake p50, beside check_files", "ms", median(wakes), light, MOST_RATIO),
        Row("Message to wake p99, beside check_files", "ms", quantiles(wakes, n=100)[98], light),
        Row("Message to wake p50, beside get_room_state", "ms", median(wakes), state),
    ]
    print(line(f"With {WAITING} waiting members", "forgebot", "Idle call", "Ratio", "Target"))
    print(*rows, sep="\n")
    return any(row.missed for row in rows)


if __name__ == "__main__":
    sys.exit(main())
