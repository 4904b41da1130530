"""Names, locks and removes the folders that a run uses in the agent account's home."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from forgebot_agents.errors import CheckoutError
from forgebot_agents.processes import in_thread
from forgebot_agents.wire import Checkout

SEALED = Path("/sealed")
"""The folder, found only in the sandbox, that has a sealed run's mounts."""
SEALED_WORKSPACE = SEALED / "workspace"


class WorkspacePaths:
    """The paths of one workspace: its checkout, record, object cache, locks and temporary files."""

    def __init__(self, home: Path, checkout: Checkout) -> None:
        for name in (checkout.workspace, checkout.cache):
            if name in ("", ".", "..") or "/" in name:
                raise CheckoutError(f"{name!r} cannot be the name of a folder.")
        self.home = home.resolve()
        self.root = (home / ".local/share/forgebot").resolve()
        self.workspace = self.root / "workspaces" / checkout.workspace
        self.record = self.root / "records" / f"{checkout.workspace}.json"
        self.workspace_lock = self.root / "locks" / f"workspace-{checkout.workspace}"
        self.cache = self.root / "caches" / checkout.cache
        self.cache_lock = self.root / "locks" / f"cache-{checkout.cache}"
        # A thread's read-only runs keep their conversations here, and not in the shared home.
        thread = checkout.workspace.removesuffix("-apart")
        self.conversations = self.root / "conversations" / thread
        self.homes = self.root / "homes" / thread
        """Exists if the thread has had a sealed run. It has a folder for each generation."""
        self._generation = checkout.generation
        kind = "own" if thread == checkout.workspace else "apart"
        self.own_home = self.homes / str(checkout.generation) / kind
        # Short, as sockets go there. Fixed, so that the next run clears what a killed one left.
        short = hashlib.sha256(checkout.workspace.encode()).hexdigest()[:12]
        self.temporary = self.root / "tmp" / short
        self.scratch = self.temporary / "run"

    def private(self, shared: Path) -> Path:
        """Return the run's own replacement for a shared folder such as /tmp."""
        return self.temporary / "-".join(shared.parts[1:])

    def remove_old_homes(self) -> None:
        """Delete the sealed homes from before the thread's last `/reset`."""
        for folder in self.homes.iterdir():
            if folder.name.isdecimal() and int(folder.name) < self._generation:
                remove(folder)
        with suppress(OSError):
            self.homes.rmdir()


async def lock(path: Path, waiting: Callable[[], None]) -> int:
    """Take a file lock and return its descriptor, calling `waiting` first if another holds it.

    The lock lasts until the descriptor is closed or the runner dies.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        waiting()
        try:
            await in_thread(lambda: fcntl.flock(descriptor, fcntl.LOCK_EX))
        except BaseException:
            os.close(descriptor)
            raise
    return descriptor


def bytes_in(*folders: Path) -> int:
    """Return the disk space that the folders' contents take, without following links."""
    total, pending, linked = 0, list(map(str, folders)), set[int]()
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    status = entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                    elif status.st_nlink > 1:  # Package managers link from their caches.
                        if status.st_ino in linked:
                            continue
                        linked.add(status.st_ino)
                    total += status.st_blocks * 512
    return total


def remove(folder: Path) -> None:
    """Delete a folder if it exists, even one with read-only or very deeply nested contents."""
    try:
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)
    except (PermissionError, RecursionError):
        # Go's module cache has read-only folders, and a runaway build may nest them without end.
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            done = subprocess.run([*command, folder], env={"PATH": os.defpath}, capture_output=True)
        if done.returncode:
            raise OSError(os.fsdecode(done.stderr)) from None
