"""Gives a built-in agent in a read-only run a throwaway home, at the real home's path.

The agent finds its settings and login there, and the rest of the real home read-only. Two things
outlive it: its conversations, which are kept for the thread, and refreshed login tokens.
"""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from forgebot_agents import storage
from forgebot_agents.profiles import StateFolder
from forgebot_agents.sandbox.login import SharedLogin
from forgebot_agents.sandbox.mounts import MountRule

MAX_COPY_BYTES = 8 * 1024 * 1024
"""A larger file is mounted read-only instead."""
LEFT_OUT = ("*.sqlite*", "*.db", "*.db-*", "*.jsonl", "*.log", "*.lock")
"""Databases, logs and locks in an agent's folder, which belong to other runs."""
INSTALLED = {
    *("agents", "commands", "hooks", "policies", "prompts", "rules", "scripts", "skills"),
    *("extensions", "plugins", "tools", "agent", "command", "plugin", "skill", "tool"),
    *("bin", "git", "local", "node_modules", "npm", "packages"),
}
"""The subfolders in which agents look for programs and settings. All others start empty."""


class ThrowawayHome:
    """One agent's home, from its start until `close`. `rules` mount it in the sandbox.

    The runner fills and empties it from outside the sandbox, so it does that only while no
    process of the agent lives, and follows no link in it.
    """

    def __init__(
        self,
        paths: storage.WorkspacePaths,
        folders: Sequence[StateFolder],
        env: Mapping[str, str],
        hidden: Sequence[str],
    ) -> None:
        self._hidden = {paths.root, *(Path(path).resolve() for path in hidden)}
        self._copies = {paths.private(Path("/home")): StateFolder(path="")}
        self._copies |= {paths.conversations / folder.name: folder for folder in folders}
        self.logins: list[SharedLogin] = []
        self.rules: list[MountRule] = []
        self._empty()
        for copy, folder in self._copies.items():
            real = folder.locate(paths.home, env).resolve()
            if self._is_hidden(real):
                raise PermissionError(f"the agent's folder {real} is hidden from runs")
            real.mkdir(0o700, parents=True, exist_ok=True)
            copy.mkdir(0o700, parents=True, exist_ok=True)
            self.rules += [MountRule(real, "private", copy), *self._fill(copy, real, folder)]
            login = (real / folder.login).resolve()
            if folder.login and login.is_file() and not self._is_hidden(login):
                self.logins.append(SharedLogin(login, copy / folder.login))

    def close(self) -> None:
        """Save any refreshed tokens, and delete everything but the conversations."""
        for login in self.logins:
            login.sync()
        self._empty()

    def _fill(self, copy: Path, real: Path, folder: StateFolder) -> Iterator[MountRule]:
        """Copy a folder's small files and links, and yield mounts for what is only to be read."""
        is_home = not folder.path
        left_out = (*folder.conversations, folder.login, *LEFT_OUT)
        for entry in real.iterdir():
            if entry in self._hidden or name_matches(entry, left_out):
                continue
            with suppress(FileNotFoundError, PermissionError):  # Other runs work here too.
                if entry.is_symlink():
                    (copy / entry.name).symlink_to(entry.readlink())
                elif entry.is_dir():
                    if (entry.name != ".cache") if is_home else (entry.name in INSTALLED):
                        yield MountRule(entry, "read")
                elif entry.is_file():
                    may_change = entry.name.startswith(".") or not is_home
                    if may_change and entry.stat().st_size <= MAX_COPY_BYTES:
                        shutil.copy(entry, copy, follow_symlinks=False)
                    else:
                        yield MountRule(entry, "read")

    def _empty(self) -> None:
        for copy, folder in self._copies.items():
            for entry in copy.iterdir() if copy.exists() else ():
                if entry.is_symlink():
                    entry.unlink()
                elif not name_matches(entry, folder.conversations):
                    storage.remove(entry) if entry.is_dir() else os.unlink(entry)

    def _is_hidden(self, path: Path) -> bool:
        return not self._hidden.isdisjoint((path, *path.parents))


def name_matches(path: Path, patterns: Sequence[str]) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in patterns)
