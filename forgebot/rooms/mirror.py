"""Which paths a push changes. Git works that out, beside a cached copy of the forge's history.

The copy is bare: nothing is checked out, and no hook runs.
"""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from forgebot.errors import ForgebotError
from forgebot.forges.base import GitAccess
from forgebot.proxy.push import Update

PATIENCE_SECONDS = 600
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "gc.autoDetach": "false",
    "http.followRedirects": "false",
    "protocol.allow": "never",
    "protocol.http.allow": "always",
    "protocol.https.allow": "always",
}
_PASSED = ("PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH")


def folder_of(data_dir: Path, room_id: str) -> Path:
    return data_dir / "mirrors" / room_id


def remove(data_dir: Path, room_id: str) -> None:
    shutil.rmtree(folder_of(data_dir, room_id), ignore_errors=True)


def changed_paths(
    folder: Path,
    remotes: Mapping[str, GitAccess],
    default_branch: str,
    updates: Sequence[Update],
    pack: IO[bytes],
) -> set[str]:
    """It blocks. `remotes` has `origin`, and the fork if the push goes to one."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with (folder / "turn").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            git = _Git(folder, remotes)
            git.refresh("sha256" if any(len(each.new) == 64 for each in updates) else "sha1")
            # The pushed objects stay apart, so that no later check takes them for the forge's.
            with tempfile.TemporaryDirectory(dir=folder, prefix="pushed-") as apart:
                git.env["GIT_OBJECT_DIRECTORY"] = apart
                git.env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = str(folder / "objects")
                git("index-pack", "--stdin", "--fix-thin", stdin=pack)
                base = f"refs/remotes/origin/{default_branch}"
                return {path for update in updates for path in _changes(git, update, base)}
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ForgebotError(f"git does not work on the gateway: {error}") from None


def _changes(git: "_Git", update: Update, base: str) -> set[str]:
    """What its new commits touch, less what ends up as it was on the branch or on the default one.

    So a merge or a rebase is not blamed for what it brings along, nor an edit that was undone.
    """
    names = ("--name-only", "--no-renames", "--ignore-submodules=none", "-z")
    found = git.paths("log", "--format=", "--root", "-c", *names, update.new, "--not", "--all")
    fork_point = git("merge-base", update.new, base, may_fail=True).strip()
    for earlier in (fork_point, update.old):
        if earlier.strip("0") and git("cat-file", "-t", earlier, may_fail=True):
            found &= git.paths("diff-tree", "-r", *names, earlier, update.new)
    return found


class _Git:
    def __init__(self, folder: Path, remotes: Mapping[str, GitAccess]) -> None:
        self._folder, self._remotes = folder, remotes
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
        self, *arguments: str, stdin: IO[bytes] | None = None, may_fail: bool = False
    ) -> str:
        done = subprocess.run(
            ["git", *arguments],
            stdin=stdin or subprocess.DEVNULL,
            capture_output=True,
            env=self.env,
            cwd=self._folder,
            timeout=PATIENCE_SECONDS,
        )
        if done.returncode and not may_fail:
            raise ForgebotError(
                f"git {arguments[0]}: {done.stderr.decode(errors='replace')[-300:]}"
            )
        return done.stdout.decode(errors="replace")

    def paths(self, *arguments: str) -> set[str]:
        return set(filter(None, self(*arguments).split("\0")))

    def refresh(self, hash_name: str) -> None:
        # We hold the turn, so these are from a gateway that was killed.
        for stale in self._folder.glob("pushed-*"):
            shutil.rmtree(stale)
        for stale in self._folder.rglob("*.lock"):
            stale.unlink()
        self("init", "--quiet", "--bare", "--template=", f"--object-format={hash_name}")
        for name in self._remotes:
            wanted = f"+refs/heads/*:refs/remotes/{name}/*"
            self("fetch", "--quiet", "--prune", "--no-tags", name, wanted)
