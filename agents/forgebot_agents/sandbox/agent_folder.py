"""Fills a sealed run's replacement for an agent's own folder, such as `~/.codex`."""

import json
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from forgebot_agents.profiles import StateFolder
from forgebot_agents.sandbox import run_files
from forgebot_agents.sandbox.home import INSTALLED, LEFT_OUT, MAX_COPY_BYTES, name_matches
from forgebot_agents.sandbox.login import SharedLogin
from forgebot_agents.sandbox.mounts import MountRule
from forgebot_agents.sandbox.programs import Programs

CLAUDE_STATE = ".claude.json"
ABOUT_OTHER_FOLDERS = ("projects", "githubRepoPaths")
"""The keys of Claude Code's state that tell of other threads."""
NOT_SETTINGS = (*LEFT_OUT, "projects.json", f"{CLAUDE_STATE}*", ".forgebot-*")


class AgentFolder:
    """The folder `store`, which one agent's sandbox has in the place of the account's `real` one.

    Each start takes the operator's settings and login afresh. The agent's subfolders and databases
    stay for the thread's next run. A throwaway home keeps only the conversations.
    """

    def __init__(
        self, kind: StateFolder, real: Path, store: Path, trash: Path, *, is_throwaway: bool
    ) -> None:
        self.kind, self.real, self.store = kind, real, store
        self._trash, self._is_throwaway = trash, is_throwaway
        self.login: SharedLogin | None = None
        self.rules: list[MountRule] = []

    def fill(self, home: Path, programs: Programs) -> None:
        """Copy the settings and the login, and collect `rules` for what is only to be read."""
        self.store.mkdir(0o700, parents=True, exist_ok=True)
        self.empty()
        for entry in self.real.iterdir() if self.real.is_dir() else ():
            source = Path(os.path.realpath(entry))
            is_foreign = self.real not in source.parents and programs.is_private(source)
            if programs.is_closed(source) or (is_foreign and entry.name != self.kind.login):
                continue
            with suppress(FileNotFoundError, PermissionError):  # Unsealed runs work here too.
                self._take(entry, source)
        if self.kind.path == ".claude":
            # It is beside the usual folder, and inside one that a variable has moved.
            is_usual = self.real == (home / self.kind.path).resolve()
            state = ((home if is_usual else self.real) / CLAUDE_STATE).resolve()
            if not programs.is_closed(state):
                self._take_claude_state(state)

    def link_entries(self, shown: Iterable[Path], mounted_at: Callable[[Path], Path]) -> None:
        """Link to each entry of the real folder that is shown, or holds something that is."""
        for name in {p.relative_to(self.real).parts[0] for p in shown if self.real in p.parents}:
            run_files.link(self.store, [name], mounted_at(self.real / name), self._trash)

    def empty(self) -> None:
        """Remove the login, the settings, and all else that is not to outlive the agent."""
        with run_files.entered(self.store) as store:
            for entry in store.iterdir():
                is_state = run_files.is_folder(entry) or name_matches(entry, LEFT_OUT)
                is_kept = is_state and not self._is_throwaway and entry.name != self.kind.login
                if entry.is_symlink() or not (
                    is_kept or name_matches(entry, self.kind.conversations)
                ):
                    run_files.discard(entry, self._trash)

    def _take(self, entry: Path, source: Path) -> None:
        copy = self.store / entry.name
        if source.is_dir():
            if entry.name in INSTALLED:
                self.rules.append(MountRule(entry, "read", source))
        elif not source.is_file() or name_matches(entry, (*self.kind.conversations, *NOT_SETTINGS)):
            return
        elif entry.name == self.kind.login:
            self.login = SharedLogin(source, copy)
        elif (status := source.stat()).st_size > MAX_COPY_BYTES:
            self.rules.append(MountRule(entry, "read", source))
        else:
            run_files.discard(copy, self._trash)
            mode = status.st_mode & 0o700 | 0o600
            with run_files.reading(source) as old, run_files.replacing(copy, mode) as new:
                shutil.copyfileobj(old, new)

    def _take_claude_state(self, source: Path) -> None:
        # Claude Code starts afresh from a file that is missing or damaged.
        with suppress(OSError, ValueError, AttributeError), run_files.reading(source) as old:
            state = {k: v for k, v in json.load(old).items() if k not in ABOUT_OTHER_FOLDERS}
            run_files.write(self.store / CLAUDE_STATE, json.dumps(state).encode())
