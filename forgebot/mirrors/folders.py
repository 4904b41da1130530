"""Says where each repository's mirror is, locks it, and removes those that are not in use."""

import fcntl
import hashlib
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_PREFIX = "repo-"
_TURN = "turn"
"""The lock file. It holds the repository's name, and its time is that of the last use."""


@dataclass(frozen=True)
class Unused:
    """A mirror that retention removes."""

    repo: str
    path: str
    size: int


def folder_of(data_dir: Path, forge: str, repo_id: str) -> Path:
    digest = hashlib.sha256(f"{forge}:{repo_id}".encode()).hexdigest()[:16]
    return data_dir.absolute() / "mirrors" / f"{_PREFIX}{digest}"


@contextmanager
def turn(folder: Path, repo: str) -> Iterator[None]:
    """Wait for the sole use of a mirror, and mark it as used now."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with (folder / _TURN).open("w", encoding="utf-8") as lock:
        print(repo, file=lock, flush=True)
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def tidy(data_dir: Path, before: float, *, apply: bool) -> list[Unused]:
    """List the mirrors that were last used before a time, and remove them if `apply` is set.

    Release 0.2.0 kept a mirror for each room. Those are listed whatever their age.
    """
    found = []
    for folder in sorted(data_dir.glob("mirrors/*/")):
        lock, is_current = folder / _TURN, folder.name.startswith(_PREFIX)
        # One that is locked or has just gone is left to the next round.
        with suppress(OSError), ExitStack() as stack:
            repo, used = "", folder
            if lock.exists():
                held = stack.enter_context(lock.open(encoding="utf-8", errors="replace"))
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                repo, used = held.readline().strip(), lock
            if is_current and used.stat().st_mtime >= before:
                continue
            size = sum(path.lstat().st_size for path in folder.rglob("*"))
            if apply:
                shutil.rmtree(folder)
            found.append(
                Unused(repo or ("a repository" if is_current else "a room"), str(folder), size)
            )
    return found
