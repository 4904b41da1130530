"""Works out which paths a push changes, with git and a cached copy of the forge's history.

The copy is bare: nothing is checked out, and no hook runs.
"""

import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from forgebot.errors import ForgebotError
from forgebot.forges.base import GitAccess
from forgebot.http.bodies import MIB
from forgebot.proxy.push import Update

PATIENCE_SECONDS = 600
"""The time limit for the whole of one check."""
MOST_MEMORY, LONGEST_LISTING = 2048 * MIB, 64 * MIB
# A small pack can unfold into terabytes. The units are KiB, and blocks of 512 bytes.
_WITHIN_LIMITS = '{{ ulimit -c 0; ulimit -d {}; ulimit -f {}; }} 2>/dev/null; exec git "$@"'
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "gc.autoDetach": "false",
    "http.followRedirects": "false",
    "pack.threads": "2",
    "protocol.allow": "never",
    "protocol.http.allow": "always",
    "protocol.https.allow": "always",
}
_PASSED = ("PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH")


def folder_of(data_dir: Path, room_id: str) -> Path:
    return data_dir / "mirrors" / room_id


def rooms_in(data_dir: Path) -> set[str]:
    return {folder.name for folder in folder_of(data_dir, "").glob("*")}


def remove(data_dir: Path, room_id: str) -> None:
    shutil.rmtree(folder_of(data_dir, room_id), ignore_errors=True)


def changed_paths(
    folder: Path,
    remotes: Mapping[str, GitAccess],
    default_branch: str,
    updates: Sequence[Update],
    pack: IO[bytes],
) -> set[str]:
    """Return the paths that a push changes. This blocks, so call it in a thread.

    `remotes` has `origin`, and the fork if the push goes to one.
    """
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with (folder / "turn").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            git = _Git(folder, remotes)
            git.refresh("sha256" if any(len(each.new) == 64 for each in updates) else "sha1")
            try:
                return _inspect(git, default_branch, updates, pack)
            except _Failed:
                # A pack leaves out what the forge has, if only under a tag or a pull request.
                git.fetch("refs", "refs/others")
                return _inspect(git, default_branch, updates, pack)
    except OSError as error:
        raise ForgebotError(f"git does not work on the gateway: {error}") from None


def _inspect(
    git: "_Git", default_branch: str, updates: Sequence[Update], pack: IO[bytes]
) -> set[str]:
    with git.objects_apart():
        pack.seek(0)
        git("index-pack", "--stdin", "--fix-thin", stdin=pack, stores=True)
        base = f"refs/remotes/origin/{default_branch}"
        return {path for update in updates for path in _changes(git, update, base)}


def _changes(git: "_Git", update: Update, base: str) -> set[str]:
    """Return the paths that one ref's new commits touch and leave changed.

    A path that ends up as it was on the branch, or on the default one, does not count. So a merge
    or a rebase is not blamed for what it brings along, nor an edit that was undone.
    """
    names = ("--name-only", "--no-renames", "--ignore-submodules=none", "-z")
    known = (f"--remotes={name}" for name in git.remotes)
    found = git.paths("log", "--format=", "--root", "-c", *names, update.new, "--not", *known)
    fork_point = git("merge-base", update.new, base, may_fail=True).strip()
    for earlier in (fork_point, update.old):
        if earlier.strip("0") and git("cat-file", "-t", earlier, may_fail=True):
            found &= git.paths("diff-tree", "-r", *names, earlier, update.new)
    return found


class _Failed(ForgebotError):
    """Git reported an error, without having reached a limit."""


class _Git:
    """Runs git in the cached copy, within limits of time, memory and disk."""

    def __init__(self, folder: Path, remotes: Mapping[str, GitAccess]) -> None:
        self._folder, self.remotes = folder, remotes
        self._deadline = time.monotonic() + PATIENCE_SECONDS
        settings = dict(_SETTINGS)
        for name, access in remotes.items():
            settings[f"remote.{name}.url"] = access.url
            settings[f"http.{access.url}.extraHeader"] = f"Authorization: {access.authorization}"
        # Through the environment, the token reaches neither the disk nor a command line.
        self.env = {
            name: value
            for name, value in os.environ.items()
            if name in _PASSED or name.lower().endswith("_proxy")
        }
        if certificates := self.env.get("SSL_CERT_FILE"):
            self.env.setdefault("GIT_SSL_CAINFO", certificates)
        self.env |= {"GIT_DIR": str(folder), "GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_NOSYSTEM": "1"}
        self.env["GIT_CONFIG_COUNT"] = str(len(settings))
        for number, (key, value) in enumerate(settings.items()):
            self.env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}

    def __call__(
        self,
        *arguments: str,
        stdin: IO[bytes] | None = None,
        stores: bool = False,
        may_fail: bool = False,
    ) -> str:
        # The database is on the same disk.
        largest = shutil.disk_usage(self._folder).free // 2 if stores else LONGEST_LISTING
        script, name = _WITHIN_LIMITS.format(MOST_MEMORY // 1024, largest // 512), arguments[0]
        with (
            tempfile.TemporaryFile(dir=self._folder) as output,
            tempfile.TemporaryFile(dir=self._folder) as errors,
        ):
            process = subprocess.Popen(
                ["sh", "-c", script, "git", *arguments],
                stdin=stdin or subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                env=self.env,
                cwd=self._folder,
                start_new_session=True,
            )
            try:
                status = process.wait(self._deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)  # With the helpers that it has started.
                process.wait()
                raise ForgebotError(f"git {name} took over {PATIENCE_SECONDS} seconds") from None
            if status == -signal.SIGXFSZ:
                raise ForgebotError(f"git {name} wrote over {largest // MIB:,} MiB")
            if status and not may_fail:
                errors.seek(max(os.fstat(errors.fileno()).st_size - 300, 0))
                raise _Failed(f"git {name}: {errors.read().decode(errors='replace')}")
            output.seek(0)
            return output.read().decode(errors="replace")

    @contextmanager
    def objects_apart(self) -> Iterator[None]:
        """Store new objects in a temporary folder, so that no check takes them for the forge's."""
        usual = self.env
        with tempfile.TemporaryDirectory(dir=self._folder, prefix="pushed-") as apart:
            others = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": str(self._folder / "objects")}
            self.env = usual | others | {"GIT_OBJECT_DIRECTORY": apart}
            try:
                yield
            finally:
                self.env = usual

    def paths(self, *arguments: str) -> set[str]:
        return set(filter(None, self(*arguments).split("\0")))

    def refresh(self, hash_name: str) -> None:
        """Create or repair the copy, and fetch the forge's branches."""
        # We hold the turn, so these are from a gateway or a git that was killed.
        for stale in self._folder.glob("pushed-*"):
            shutil.rmtree(stale)
        for stale in (*self._folder.rglob("*.lock"), *self._folder.glob("objects/pack/tmp_*")):
            stale.unlink()
        self("init", "--quiet", "--bare", "--template=", f"--object-format={hash_name}")
        self.fetch("refs/heads", "refs/remotes")

    def fetch(self, theirs: str, ours: str) -> None:
        for name in self.remotes:
            wanted = f"+{theirs}/*:{ours}/{name}/*"
            self("fetch", "--quiet", "--prune", "--no-tags", name, wanted, stores=True)
