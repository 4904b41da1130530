"""Makes the network namespace that all of a sealed run's processes share."""

import asyncio
import errno
import os
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from forgebot_agents.errors import SandboxError
from forgebot_agents.sandbox import may_mount, trusted_program, unusable

HOLDER = Path(__file__).with_name("holder.py")
PACKAGES = {"bwrap": "bubblewrap", "nsenter": "util-linux"}
ANSWER_SECONDS = 60


def _program(name: str, base: Mapping[str, str]) -> str:
    if not (found := trusted_program(name, base)):
        raise SandboxError(
            f"A sealed run needs `{name}`, which is not on the agent account's PATH. "
            f"Install the package {PACKAGES[name]}."
        )
    return found


class Namespace:
    """A network with nothing but its own loopback. Creating this starts it; then await `ready`."""

    def __init__(self, base: Mapping[str, str]) -> None:
        bwrap, self._nsenter = _program("bwrap", base), _program("nsenter", base)
        self._has_own_users = not may_mount()
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control.setblocking(False)
        # With `--dev`, bubblewrap would nest a second user namespace, which does not own the
        # network.
        options = ["--die-with-parent", "--unshare-net", "--ro-bind", "/", "/"]
        options += ["--unshare-user"] if self._has_own_users else []
        with theirs:
            self.process = subprocess.Popen(
                [bwrap, *options, "--", sys.executable, "-IS", HOLDER],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                env={},
                start_new_session=True,
            )

    async def ready(self) -> list[str]:
        """Return the words that put a command into this network. Raises SandboxError."""
        assert self.process.stderr
        with self.process.stderr as errors:
            if not (holder := await asyncio.get_running_loop().sock_recv(self._control, 16)):
                raise unusable(os.fsdecode(errors.read()).strip())
        self._control.settimeout(ANSWER_SECONDS)
        users = ["--user", "--preserve-credentials"] if self._has_own_users else []
        return [self._nsenter, f"--target={int(holder)}", "--net", *users, "--"]

    def new_socket(self, family: int = socket.AF_INET) -> socket.socket:
        """Return a non-blocking TCP socket that belongs to this network."""
        self._control.send(bytes([family]))
        descriptors = socket.recv_fds(self._control, 1, 1)[1]
        if not descriptors:
            raise OSError(errno.EAFNOSUPPORT, "the run's network gave no socket")
        made = socket.socket(fileno=descriptors[0])
        made.set_inheritable(False)
        made.setblocking(False)
        return made

    def listen(self, address: str, port: int) -> socket.socket:
        """Listen on this network's loopback."""
        listener = self.new_socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((address, port))
            listener.listen(socket.SOMAXCONN)
        except OSError:
            listener.close()
            raise
        return listener

    def close(self) -> None:
        self._control.close()
        with suppress(OSError):
            self.process.kill()
        self.process.wait()
