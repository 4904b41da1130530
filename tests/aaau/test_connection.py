import asyncio
import os
import pwd
import socket
import threading
from contextlib import closing
from types import SimpleNamespace

import asyncssh
import pytest
import uvloop

from aaau.client import Bridge
from aaau.remote import IGNORE_USER_CONFIG
from aaau.server import calls, resources, settings
from aaau.server.acceptor import Acceptor
from aaau.server.account import find_agent
from aaau.server.audit import AuditLog
from aaau.server.channel import HIGH_WATER_BYTES
from aaau.server.connection import EventLoop
from tests.support.waiting import PATIENCE


@pytest.fixture
def with_acceptor(public_tmp):
    """Runs `scenario(socket path)` beside an acceptor whose channels `serve` handles."""
    config, path = settings.load(user=pwd.getpwuid(os.geteuid()).pw_name), public_tmp / "s"
    agent = find_agent(config.user)

    async def main(serve, scenario):
        with (
            closing(AuditLog(public_tmp, config.retention)) as audit,
            resources.local_listener(path, agent) as listener,
        ):
            acceptor = Acceptor(config, agent, audit, None, serve, {})
            accepting = asyncio.create_task(acceptor.accept(listener, resources.new_key()))
            try:
                await asyncio.wait_for(scenario(path), PATIENCE)
            finally:
                accepting.cancel()
                await acceptor.close()

    return lambda serve, scenario: uvloop.run(main(serve, scenario), loop_factory=EventLoop)


def test_a_slow_directory_server_holds_up_only_its_own_login(with_acceptor, monkeypatch):
    asked, released, real = threading.Event(), threading.Event(), os.getgrouplist

    def first_is_slow(*args):
        if not asked.is_set():
            asked.set()
            assert released.wait(PATIENCE)
        return real(*args)

    async def serve(channel):
        return await calls.serve(channel, SimpleNamespace(list_recent=list), {})

    async def scenario(path):
        monkeypatch.setattr(os, "getgrouplist", first_is_slow)
        async with Bridge(path, timeout=PATIENCE) as slow, Bridge(path, timeout=PATIENCE) as other:
            waiting = asyncio.create_task(slow.sessions())
            await asyncio.to_thread(asked.wait, PATIENCE)
            assert await other.sessions() == []
            assert not waiting.done()
            released.set()
            assert await waiting == []

    with_acceptor(serve, scenario)


def test_output_that_waits_for_the_socket_counts_as_backlog_whatever_the_window(with_acceptor):
    async def serve(channel):
        channel.write(bytes(4 * HIGH_WATER_BYTES))  # The client, on this loop, cannot read yet.
        return int(channel.backlog < HIGH_WATER_BYTES)

    async def scenario(path):
        with socket.socket(socket.AF_UNIX) as sock:
            sock.connect(str(path))
            options = IGNORE_USER_CONFIG | {"known_hosts": None, "client_keys": None}
            async with asyncssh.connect("aaau", sock=sock, **options) as connection:
                done = await connection.run("flood", window=2**31, encoding=None)
        assert (done.exit_status, len(done.stdout)) == (0, 4 * HIGH_WATER_BYTES)

    with_acceptor(serve, scenario)
