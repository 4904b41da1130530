"""The bridge and the gateway as child processes that say when they are ready, as to systemd."""

import os
import pwd
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from forgebot.ops.install.units import GATEWAY_ACCOUNT

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1, 60
STOP_SECONDS = 25
"""For each service. Together they must fit into `stop_grace_period` in compose.yaml."""


def say(text: str) -> None:
    print(f"forgebot: {text}", flush=True)


class Service:
    """One program that is kept running, with longer pauses while it fails to get ready."""

    def __init__(self, name: str, account: str, program: str, *arguments: str) -> None:
        self.name = name
        self.is_ready = False
        self.has_failed = False
        self._account = pwd.getpwnam(account)
        self._command = [str(Path(sys.executable).with_name(program)), *arguments]
        self._process: subprocess.Popen[bytes] | None = None
        self._pause, self._due = FIRST_PAUSE_SECONDS, 0.0
        self._folder = tempfile.TemporaryDirectory(prefix="forgebot-", dir="/run")
        self._news = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._news.bind(f"{self._folder.name}/notify")
        os.chown(self._news.getsockname(), self._account.pw_uid, self._account.pw_gid)
        os.chmod(self._folder.name, 0o711)

    def tend(self, *, quietly: bool = False) -> None:
        """Start the program if it is due, and note whether it has got ready or has ended."""
        if self._process is None:
            if time.monotonic() >= self._due:
                self._start(quietly)
            return
        with suppress(BlockingIOError):
            while True:
                if self._news.recv(64) == b"READY=1":
                    self.is_ready, self._pause = True, FIRST_PAUSE_SECONDS
        if (status := self._process.poll()) is not None:
            how = f"with status {status}" if status >= 0 else f"by signal {-status}"
            say(f"the {self.name} ended {how}. It starts again in {self._pause} s.")
            self._process, self.is_ready, self.has_failed = None, False, True
            self._due = time.monotonic() + self._pause
            self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)

    def stop(self) -> None:
        """End the program. The next `tend` starts it at once."""
        if process := self._process:
            process.terminate()
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                say(f"the {self.name} did not stop within {STOP_SECONDS} s, and is killed.")
                process.kill()
                process.wait()
        self._process, self.is_ready, self.has_failed = None, False, False
        self._pause, self._due = FIRST_PAUSE_SECONDS, 0.0

    def close(self) -> None:
        self.stop()
        self._news.close()
        self._folder.cleanup()

    def _start(self, quietly: bool) -> None:
        account = self._account
        own = {"HOME": account.pw_dir, "USER": account.pw_name}
        self._process = subprocess.Popen(
            self._command,
            env={**os.environ, **own, "NOTIFY_SOCKET": self._news.getsockname()},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL if quietly else subprocess.STDOUT,
            user=account.pw_uid,
            group=account.pw_gid,
            extra_groups=os.getgrouplist(account.pw_name, account.pw_gid),
            umask=0o077,
            # Ctrl-C must reach only us, since the order of stopping matters.
            start_new_session=True,
        )


def bridge(*options: str) -> Service:
    return Service("bridge", "root", "aaau-server", "run", "-c", "/etc/aaau/server.toml", *options)


def gateway() -> Service:
    return Service("gateway", GATEWAY_ACCOUNT, "forgebot", "serve")
