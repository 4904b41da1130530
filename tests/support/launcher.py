"""Starts the product's commands without paying for their imports each time.

Imports are most of what a short-lived gateway or bridge costs. So a command is forked from a
process that has made them, and then runs its real script under its own id and account. Whenever
that might differ from a plain start, such as with a variable of its own, it gets a plain start.
"""

import json
import math
import os
import re
import select
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

# Of the product, only what the command imports anyway, so that a missing import still shows.
_COMMAND = ("forgebot.cli", "forgebot.config.load", "httpx")
_IMPORTS = {
    "bridge": ("aaau.server_cli",),
    "gateway": (
        *_COMMAND,
        "uvloop",
        "forgebot.app.serving",
        "httpcore",
        "anyio._backends._asyncio",
    ),
    "command": (*_COMMAND, "httpcore", "alembic", "asyncssh", "sqlmodel", "structlog"),
}
_OPTIONS = {"env", "cwd", "user", "group", "extra_groups"}


class Launcher:
    """`start` and `run` are `subprocess.Popen` and `subprocess.run`, which this one just calls."""

    def start(self, command, **options):
        return subprocess.Popen(command, **options)

    def run(self, command, **options):
        return subprocess.run(command, **options)


class ForkingLauncher(Launcher):
    def __init__(self, installed):
        self._installed = installed
        self._inheritance = _inheritance()
        self._forkers, self._lock, self._stack = {}, threading.Lock(), ExitStack()

    def close(self):
        self._stack.close()

    def start(self, command, *, stdout, stderr, stdin=None, **options):
        """The streams are open files."""
        if not (kind := self._kind(command, options)):
            return super().start(command, stdin=stdin, stdout=stdout, stderr=stderr, **options)
        request = json.dumps({"command": command, **options}, default=os.fspath).encode()
        reports, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            streams = [stdin.fileno() if stdin else 0, stdout.fileno(), stderr.fileno()]
            socket.send_fds(self._forker(kind), [request], [*streams, theirs.fileno()])
        return Forked(command, self._stack.enter_context(reports))

    def run(self, command, **options):
        rest = dict(options)
        is_usual = all([rest.pop("capture_output", False), rest.pop("text", False)])
        timeout, typed = rest.pop("timeout", None), rest.pop("input", None)
        if not is_usual or typed or not self._kind(command, rest):
            return super().run(command, **options)
        with (
            open(os.devnull) as stdin,
            tempfile.TemporaryFile("w+") as stdout,
            tempfile.TemporaryFile("w+") as stderr,
        ):
            process = self.start(command, stdin=stdin, stdout=stdout, stderr=stderr, **rest)
            try:
                process.wait(timeout)
            finally:
                process.kill()
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(
                command, process.wait(), stdout.read(), stderr.read()
            )

    def _kind(self, command, options):
        """None where only a plain start will do."""
        env = {name: value for name, value in options.get("env", {}).items() if name != "HOME"}
        if env != self._installed.env() or not {"cwd"} <= options.keys() <= _OPTIONS:
            return None
        if _inheritance() != self._inheritance:
            return None
        kinds = {
            self._installed.bin / "aaau-server": "bridge",
            self._installed.bin / "forgebot": "gateway" if "serve" in command else "command",
        }
        return kinds.get(Path(command[0]))

    def _forker(self, kind):
        with self._lock:
            if kind not in self._forkers:
                ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
                script = Path(__file__).with_name("forker.py")
                command = [self._installed.python, "-P", script, *_IMPORTS[kind]]
                with theirs:
                    self._stack.enter_context(
                        subprocess.Popen(command, stdin=theirs, env=self._installed.env(), cwd="/")
                    )
                self._forkers[kind] = self._stack.enter_context(ours)
            return self._forkers[kind]


class Forked:
    """As much of `subprocess.Popen` as a process without pipes needs."""

    def __init__(self, args, reports):
        self.args, self.returncode = args, None
        self._reports, self._lock = reports, threading.Lock()
        pid = reports.recv(32)
        assert pid, "the forker has failed; a plain start of the command may show why"
        self.pid = int(pid)
        self._news = select.poll()
        self._news.register(reports, select.POLLIN)

    def poll(self):
        with self._lock:
            if self.returncode is None and self._news.poll(0):
                self.returncode = int(self._reports.recv(32))
                self._reports.close()
        return self.returncode

    def wait(self, timeout=None):
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        with self._lock:
            if self.returncode is None:
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _inheritance():
    """What a child of this thread would get from it."""
    thread = Path("/proc/thread-self")
    status = (thread / "status").read_text()
    return [
        re.findall(r"(?m)^(?:Umask|Uid|Gid|Groups|SigBlk|SigIgn|CapEff):.*", status),
        [(thread / name).read_text() for name in ("limits", "cgroup")],
        [(thread / "ns" / name).readlink() for name in ("mnt", "net", "user")],
    ]
