"""Single changes to the machine. Each says what it does before it is taken."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from forgebot.errors import ForgebotError


@dataclass(frozen=True)
class Step:
    """One change to the machine, and the words that describe it."""

    words: str
    act: Callable[[], object]

    def take(self) -> None:
        try:
            self.act()
        except OSError as error:
            raise ForgebotError(f"cannot {self.words}: {error.strerror or error}") from None


def write(path: Path, text: str, mode: int = 0o644, group: str = "root") -> Step:
    """Make a step that replaces a file atomically, owned by root and this group."""

    def act() -> None:
        path.parent.mkdir(0o755, parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.draft")
        draft.unlink(missing_ok=True)
        draft.touch(0o600, exist_ok=False)
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        _grant(draft, mode, group)
        draft.replace(path)

    return Step(f"write {path}", act)


def grant(path: Path, mode: int, group: str) -> Step:
    """Make a step that gives a file to root and this group."""
    words = f"let only root and the group {group} read {path}"
    return Step(words, lambda: _grant(path, mode, group))


def _grant(path: Path, mode: int, group: str) -> None:
    shutil.chown(path, "root", group)
    path.chmod(mode)


def link(path: Path, target: Path) -> Step:
    """Make a step that creates a symbolic link."""
    return Step(f"link {path} to {target}", lambda: path.symlink_to(target))


def run(*argv: str, purpose: str = "", on_failure: Callable[[], str] = str) -> Step:
    """Make a step that runs a program. `on_failure` supplies more text for its error."""

    def act() -> None:
        done = subprocess.run(argv, capture_output=True, text=True, errors="replace")
        if done.returncode:
            said = f"{done.stderr.strip()}\n{on_failure()}".strip()
            raise ForgebotError(f"`{shlex.join(argv)}` failed: {said}")

    return Step(f"run `{shlex.join(argv)}`{purpose and f' to {purpose}'}", act)
