"""One file for each session whose processes may exist, locked by its keeper.

A keeper removes its marker last. A marker that is left and not locked means that the keeper was
killed, and says how to find what it was keeping.
"""

import fcntl
import json
import os
import signal
import time
from pathlib import Path

from aaau.errors import BridgeError
from aaau.spawn import cgroups, processes

_PATIENCE_SECONDS = 30


def create(path: Path, uid: int, cgroup: str | None) -> int:
    """Write and lock a session's marker, and return the descriptor that holds the lock."""
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.write(fd, json.dumps({"uid": uid, "cgroup": cgroup}).encode())
    except OSError:
        os.close(fd)
        raise
    return fd


def clear(path: Path) -> None:
    """Wait for a session's keeper, kill any process that it left, and remove the marker."""
    try:
        with path.open("rb") as file:
            _wait_for_keeper(path, file.fileno())
            if path.exists() and (text := file.read()):
                _end_leftovers(path.name, **json.loads(text))
        path.unlink()
    except FileNotFoundError:
        pass


def _wait_for_keeper(path: Path, fd: int) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            return fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.02)
    raise BridgeError(f"session {path.name} will not end: kill the process that has {path} open")


def _end_leftovers(session: str, uid: int, cgroup: str | None) -> None:
    if cgroup:
        cgroups.destroy(Path(cgroup))
        return
    variable = f"AAAU_SESSION={session}".encode()
    while True:
        living = [process for process in processes.all_processes() if not process.dead]
        living = [process for process in living if process.pid != os.getpid()]
        marked = [process for process in living if processes.is_marked(process, uid, variable)]
        if not marked:
            return
        children = processes.descendants([process.pid for process in marked], living)
        processes.send(marked + children, signal.SIGKILL)
        time.sleep(0.01)
