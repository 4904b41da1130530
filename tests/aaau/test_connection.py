import asyncio
import socket

import asyncssh

from aaau.server.connection import Link, prepared_cipher, ssh_options


class Anybody(asyncssh.SSHServer):
    def begin_auth(self, username):
        return False


async def test_ciphers_are_used_again_and_forgotten_with_their_connection():
    loop, (near, far) = asyncio.get_running_loop(), socket.socketpair()
    options = ssh_options(asyncssh.generate_private_key("ssh-ed25519"), server_factory=Anybody)
    _, link = await loop.connect_accepted_socket(lambda: Link(loop, options), far)
    prepared_cipher.cache_clear()
    async with asyncssh.connect(
        "aaau",
        sock=near,
        config=None,
        known_hosts=None,
        client_keys=None,
        agent_path=None,
        encryption_algs=["aes128-gcm@openssh.com"],
    ):
        assert prepared_cipher.cache_info().currsize == 2  # One for each direction.
        assert prepared_cipher.cache_info().hits > 0
    await link.wait_closed()
    assert prepared_cipher.cache_info().currsize == 0
