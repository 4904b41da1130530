"""Keeps a repository's builds on a host, in a folder that no run sees.

A build counts only once its `result.json` exists, and that is written last. Whoever copies a build
holds a shared lock on that file. Whoever adds or removes builds holds the store's `lock`.
"""

import fcntl
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from forgebot_agents import storage

RESULT, LOG = "result.json", "log"
WORKSPACE, HOME = "workspace", "home"
RETRY_SECONDS, RETRY_FACTOR = 600, 5
"""A failure stands this long, or this many times as long as it took if that is more."""


class Build(msgspec.Struct, frozen=True, kw_only=True):
    """The result of one build. Stored as JSON, so fields are only ever added."""

    name: str
    """Its folder."""
    state: str
    """The state of the inputs that it was made for."""
    commit: str
    at: float
    seconds: float
    error: str = ""
    """Why it failed. Only its log is kept then."""
    made: list[bytes] = []
    """The topmost files and folders that `setup` added to the workspace."""
    hosts: list[str] = []
    size: int = 0
    network: tuple[str, ...] = ()
    """What it was allowed to reach."""

    def answers(self, state: str, commit: str, network: tuple[str, ...], now: float) -> bool:
        """Tell whether this build spares another. A new commit or host may mend a failure."""
        if not self.error:
            return state == self.state
        is_recent = 0 <= now - self.at < max(RETRY_SECONDS, RETRY_FACTOR * self.seconds)
        return is_recent and (state, commit, network) == (self.state, self.commit, self.network)


class Store:
    """The builds of one repository."""

    def __init__(self, paths: storage.WorkspacePaths, network: tuple[str, ...] = ()) -> None:
        """`network` is what a build may reach now."""
        self._network = network
        self.folder = paths.root / "environments" / paths.cache.name
        self.lock = paths.root / "locks" / f"builds-{paths.cache.name}"

    def builds(self) -> list[Build]:
        """List the finished builds, the latest first."""
        found = []
        for path in self.folder.glob(f"*/{RESULT}"):
            with suppress(OSError, msgspec.DecodeError):
                found.append(msgspec.json.decode(path.read_bytes(), type=Build))
        return sorted(found, key=lambda build: -build.at)

    def find(self, state: str, commit: str) -> Build | None:
        """Return a good build for these inputs, or else a failure that still stands."""
        fitting = [
            each
            for each in self.builds()
            if each.answers(state, commit, self._network, time.time())
        ]
        return min(fitting, key=lambda build: bool(build.error), default=None)

    @contextmanager
    def holding(self, build: Build) -> Iterator[Path]:
        """Yield a build's folder, and keep it from removal. Raises OSError if that has begun."""
        path = self.folder / build.name / RESULT
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            path.stat()
            yield path.parent

    def publish(self, build: Build, log: str) -> None:
        """Make a build count, and remove those that it replaces. A failure spares a good one."""
        folder = self.folder / build.name
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / LOG).write_bytes(log.encode(errors="replace"))
        (draft := folder / "draft").write_bytes(msgspec.json.encode(build))
        # Or a power cut could leave a build that counts, with files that are empty.
        sync = ["sync", "-f", str(folder)]
        if not build.error and subprocess.run(sync, env={"PATH": os.defpath}).returncode:
            raise OSError("The build could not be written to the disk.")
        draft.replace(folder / RESULT)
        good = [each.name for each in self.builds() if not each.error]
        self.remove_all(but={build.name, *good[:1]})

    def remove_all(self, *, but: set[str]) -> bool:
        """Remove builds, also unfinished ones. Returns False if one stays since a run copies it."""
        is_done = True
        for folder in (each for each in self.folder.glob("*") if each.name not in but):
            try:
                with ExitStack() as stack, suppress(FileNotFoundError):
                    file = stack.enter_context((folder / RESULT).open("rb"))
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    (folder / RESULT).unlink()
            except BlockingIOError:
                is_done = False
            else:
                storage.remove(folder)
        return is_done
