"""The bridge's client over SSH, and the port that leads back to it."""

import asyncio
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from types import SimpleNamespace

import asyncssh
import pytest

from aaau import Bridge, BridgeRefused, BridgeUnreachable, Remote
from forgebot.ops.install.add_host import public_line
from tests.conftest import public_folder
from tests.support.hosts import RemoteHost


@pytest.fixture(scope="module")
def host(installed):
    with public_folder() as folder:
        yield (made := RemoteHost(SimpleNamespace(installed=installed, folder=folder)))
        made.stop()


@pytest.fixture
def remote(host, tmp_path):
    def make(name="forgebot", role="operator"):
        host.admit(key := tmp_path / f"{name}-{role}", name, role)
        address, port = host.address.split(":")
        return Remote(address, int(port), key.read_text(), public_line(host.host_key))

    return make


async def test_a_wrong_key_on_either_side_is_named(remote):
    other = asyncssh.generate_private_key("ssh-ed25519")
    for change, cause in (
        ({"host_key": public_line(other)}, "lacks the pinned host key"),
        ({"key": other.export_private_key().decode()}, "does not list our key"),
        ({"key": "words"}, "cannot be read"),
    ):
        async with Bridge(replace(remote(), **change)) as bridge:
            with pytest.raises(BridgeUnreachable, match=cause):
                await bridge.sessions()


@pytest.mark.parametrize("who", [("alice", "admin"), ("forgebot", "watcher")])
async def test_only_its_owner_gets_the_tunnel(remote, who):
    async with Bridge(remote()) as owner, Bridge(other := remote(*who)) as bridge:
        port = await owner.tunnel_port()
        with pytest.raises(BridgeRefused):
            await bridge.tunnel("127.0.0.1", port)
        async with await other.connect() as ssh:
            with pytest.raises(asyncssh.ChannelListenError):
                await ssh.forward_remote_port("127.0.0.1", port, "127.0.0.1", port)


async def test_connections_wait_for_a_link_share_the_links_and_outlast_one(remote):
    async def far_end(name):
        async def answer(reader, writer):
            with closing(writer):
                writer.write(name + await reader.read())
                await writer.drain()

        server = stack.enter_context(closing(await asyncio.start_server(answer, "127.0.0.1")))
        bridge = await stack.enter_async_context(Bridge(remote()))
        assert await bridge.tunnel(*server.sockets[0].getsockname()) == port
        return server, bridge

    async def ask(words=b""):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with closing(writer):
            writer.write(words)
            writer.write_eof()
            return await reader.read()

    async with AsyncExitStack() as stack:
        port = await (await stack.enter_async_context(Bridge(remote()))).tunnel_port()
        early = asyncio.create_task(ask(much := bytes(range(256)) * 20_000))
        await asyncio.sleep(0)
        _, first = await far_end(b"1")
        assert await early == b"1" + much
        second, _ = await far_end(b"2")
        await far_end(b"3")
        assert {await ask() for _ in range(3)} == {b"1", b"2", b"3"}
        await first.close()
        second.close()
        assert {await ask() for _ in range(3)} == {b"3"}
