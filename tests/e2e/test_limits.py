"""Too much of anything is refused clearly, by a gateway whose memory is capped."""

import re
import resource
import select
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from forgebot.http import guesses
from forgebot.model.machine.messages import MAX_OPEN_REQUESTS
from forgebot.proxy.auth import MAX_WRITES
from forgebot.runs import tokens
from forgebot.web import stream
from tests.e2e.test_webhooks import deliver
from tests.support.deployment import ADMIN_TOKEN
from tests.support.waiting import PATIENCE, until

MIB = 2**20


@pytest.fixture
def capped(bot):
    """With one run under way, and 200 MiB more than it then uses."""
    bot.script('echo "$FORGEBOT_TOKEN" > $SHARED/token; await end; echo unharmed')
    bot.start()
    issue = bot.ask()
    bot.reached("end")
    used = re.search(r"VmData:\s*(\d+)", Path(f"/proc/{bot.process.pid}/status").read_text())
    resource.prlimit(bot.process.pid, resource.RLIMIT_DATA, (int(used[1]) * 1024 + 200 * MIB,) * 2)
    yield bot
    bot.release("end")
    bot.status(issue, "Done")
    assert "MemoryError" not in bot.log


def upload(stack, bot, head, piece, times):
    link = stack.enter_context(socket.create_connection(("127.0.0.1", bot.http.base_url.port)))
    link.settimeout(PATIENCE)
    link.sendall(b"POST /webhooks/home HTTP/1.1\r\nHost: x\r\n%s\r\n\r\n" % head)
    with suppress(ConnectionError):
        for _ in range(times):
            link.sendall(piece)
    return link


def test_bodies_that_are_endless_many_or_deep(capped):
    bot = capped
    with ExitStack() as stack:
        chunk = b"100000\r\n%s\r\n" % bytes(MIB)
        endless = upload(stack, bot, b"Transfer-Encoding: chunked", chunk, 1000)
        assert endless.recv(12) == b"HTTP/1.1 413"

        head = b"Content-Length: %d" % (25 * MIB)
        unfinished = [upload(stack, bot, head, bytes(MIB), 20) for _ in range(30)]
        until(lambda: len(select.select(unfinished, [], [], 0)[0]) >= 27, "all but three to end")
        assert {link.recv(12) for link in select.select(unfinished, [], [], 0)[0]} == {
            b"HTTP/1.1 503"
        }
        bot.settle()
    assert deliver(bot, b'{"a":' * 1_000_000) == 400
    until(lambda: deliver(bot, b'{"a": "%s"}' % (b"x" * 24 * MIB)) == 202)
    bot.settle()


def test_a_runner_or_an_agent_that_floods(capped):
    bot = capped
    with bot.database() as db:
        [key] = db.execute("select value from flags where name = 'signing_key'").fetchone()
        [session] = db.execute("select id from sessions").fetchone()
    runner = ("x", tokens.issue(bytes.fromhex(key), "runner", session))
    agent = ("x", (bot.shared / "token").read_text().strip())
    hello = {"number": 1, "event": {"type": "hello"}}
    with httpx.Client(base_url=f"http://{bot.config['server']['internal_listen']}") as http:
        many = http.post("/runner/events", json=[hello] * 100_000, auth=runner)
        assert (many.status_code, many.text) == (413, "The limit is 1,000 events at a time.")
        large = http.post("/runner/events", content=bytes(8 * MIB + 1), auth=runner)
        assert (large.status_code, large.text) == (413, "The limit is 8,388,608 bytes.")
        for depth, status in ((50, 403), (100_000, 400)):
            body = b'{"body": %s}' % (b"[" * depth + b"]" * depth)
            call = b'{"method": "POST", "path": "issues", "body": %s}' % body
            assert http.post("/agent/api", content=call, auth=agent).status_code == status

        reply = {"key": "0" * 32, "text": "The same reply, over and over."}
        answers = [http.post("/agent/reply", json=reply, auth=agent) for _ in range(MAX_WRITES + 1)]
        assert [answer.status_code for answer in answers] == [200] * MAX_WRITES + [403]
        assert "has made its 500 replies" in answers[-1].text


def test_too_many_streams_guesses_and_messages(capped):
    bot = capped
    signed = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    with ExitStack() as stack:
        unbounded = httpx.Limits(max_connections=None)
        http = stack.enter_context(httpx.Client(base_url=bot.url, limits=unbounded))
        streams = [
            stack.enter_context(http.stream("GET", "/v1/stream", headers=signed)).status_code
            for _ in range(stream.MOST_CLIENTS + 1)
        ]
        assert streams == [200] * stream.MOST_CLIENTS + [429]

    tries = [bot.api("GET", "/v1/state", "guess").status_code for _ in range(100)]
    assert tries[: guesses.PER_ADDRESS + 1] == [401] * guesses.PER_ADDRESS + [429]

    issue = bot.ask()
    for number in range(MAX_OPEN_REQUESTS):
        bot.tell(issue, f"and {number}")
    assert "already has 200 open messages" in bot.answer(issue)
