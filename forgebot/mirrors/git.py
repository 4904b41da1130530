"""Runs git on a mirror, with no hooks and within limits of time, memory and disk."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from forgebot.errors import ForgebotError
from forgebot.forges.base import GitAccess
from forgebot.http.bodies import MIB

PATIENCE_SECONDS = 600
"""The time limit for the whole of one check."""
MOST_MEMORY, LONGEST_LISTING = 2048 * MIB, 64 * MIB
# The units are KiB, and blocks of 512 bytes.
_WITHIN_LIMITS = '{{ ulimit -c 0; ulimit -d {}; ulimit -f {}; }} 2>/dev/null; exec git "$@"'
_NOT_INSTALLED = 127
_DAMAGE = re.compile(r"corrupt|is empty|Could not read|inflate|packfile|unable to unpack")
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "gc.autoDetach": "false",
    "http.followRedirects": "false",
    "pack.threads": "2",
    "protocol.allow": "never",
    "protocol.http.allow": "always",
    "protocol.https.allow": "always",
}
_PASSED = ("PATH", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH")
_AUTHORITIES = {"SSL_CERT_FILE": "GIT_SSL_CAINFO", "SSL_CERT_DIR": "GIT_SSL_CAPATH"}
"""The variables that name the forge client's certificate authorities, with git's names for them."""


class GitFailed(ForgebotError):
    """Git reported an error, without having reached a limit."""


def environment(remotes: Mapping[str, GitAccess]) -> dict[str, str]:
    """Build git's environment, through which a token reaches neither disk nor command line."""
    env = {k: v for k, v in os.environ.items() if k in _PASSED or k.lower().endswith("_proxy")}
    for ours, gits in _AUTHORITIES.items():
        if path := os.environ.get(ours):
            env[ours] = env[gits] = os.path.abspath(path)
    settings = dict(_SETTINGS)
    for name, access in remotes.items():
        settings[f"remote.{name}.url"] = access.url
        settings[f"http.{access.url}.extraHeader"] = f"Authorization: {access.authorization}"
    env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_NOSYSTEM": "1"}
    env["GIT_CONFIG_COUNT"] = str(len(settings))
    for number, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


@dataclass(frozen=True)
class Git:
    """Runs git in a folder. Calling it returns the output, or raises `GitFailed`."""

    folder: Path
    env: Mapping[str, str] = field(repr=False)
    deadline: float = field(default_factory=lambda: time.monotonic() + PATIENCE_SECONDS)

    def with_env(self, **more: str) -> "Git":
        return replace(self, env={**self.env, **more})

    def __call__(self, *arguments: str, feed: IO[bytes] | Iterable[str] = ()) -> str:
        with self.stream(*arguments, feed=feed) as output:
            listing = output.read(LONGEST_LISTING + 1)
            if len(listing) > LONGEST_LISTING:
                raise ForgebotError(f"git {arguments[0]} wrote over {LONGEST_LISTING // MIB} MiB")
        return listing.decode(errors="backslashreplace")

    def lookup(self, *arguments: str) -> str:
        """Return git's one-line answer, or "" where it fails to say that there is none.

        Damage still raises, since "none" would be a wrong answer and the mirror would stay damaged.
        """
        try:
            return self(*arguments).strip()
        except GitFailed as error:
            if _DAMAGE.search(str(error)):
                raise
            return ""

    @contextmanager
    def stream(self, *arguments: str, feed: IO[bytes] | Iterable[str] = ()) -> Iterator[IO[bytes]]:
        """Yield git's output, which must be read to its end. `feed` is a file or lines of input."""
        largest = shutil.disk_usage(self.folder).free // 2  # The database is on the same disk.
        script, name = _WITHIN_LIMITS.format(MOST_MEMORY // 1024, largest // 512), arguments[0]
        with ExitStack() as stack:
            errors = stack.enter_context(tempfile.TemporaryFile(dir=self.folder))
            process = subprocess.Popen(
                ["sh", "-c", script, "git", *arguments],
                stdin=self._as_file(feed, stack),
                stdout=subprocess.PIPE,
                stderr=errors,
                env=self.env,
                cwd=self.folder,
                start_new_session=True,
            )
            stack.enter_context(process)
            assert process.stdout
            timer = threading.Timer(self.deadline - time.monotonic(), _kill, [process])
            timer.start()
            stack.callback(timer.cancel)
            stack.callback(_kill, process)
            yield process.stdout
            if not (status := process.wait()):
                return
            if time.monotonic() >= self.deadline:
                raise ForgebotError(f"git {name} took over {PATIENCE_SECONDS} seconds")
            if status == -signal.SIGXFSZ:
                raise ForgebotError(f"git {name} wrote over {largest // MIB:,} MiB")
            if status == _NOT_INSTALLED:
                raise ForgebotError("git is not installed on the gateway")
            errors.seek(max(os.fstat(errors.fileno()).st_size - 300, 0))
            raise GitFailed(f"git {name}: {errors.read().decode(errors='replace')}")

    def _as_file(self, feed: IO[bytes] | Iterable[str], stack: ExitStack) -> IO[bytes]:
        file: IO[bytes]
        if hasattr(feed, "fileno"):
            file = feed  # type: ignore[assignment]
        else:
            file = stack.enter_context(tempfile.TemporaryFile(dir=self.folder))  # noqa: SIM115
            file.writelines(f"{line!s}\n".encode() for line in feed)
        file.flush()
        file.seek(0, os.SEEK_END)  # A seek within Python's buffer would not move the descriptor.
        file.seek(0)
        return file


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """End a git that is still running, with the helpers that it has started."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
