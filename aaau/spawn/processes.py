"""Finding and signalling processes through /proc."""

import os
import signal
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Process(NamedTuple):
    """What /proc says of one process."""

    pid: int
    parent: int
    started: int
    resident_bytes: int
    threads: int
    dead: bool


def look_up(pid: int) -> Process | None:
    stat = _read(pid, "stat")
    if not stat:
        return None
    fields = stat.rpartition(b")")[2].split()  # The name before it may hold anything.
    parent, threads, started, pages = (int(fields[index]) for index in (1, 17, 19, 21))
    dead = fields[0] == b"Z" and threads <= 1
    return Process(pid, parent, started, pages * _PAGE_BYTES, threads, dead)


def all_processes() -> list[Process]:
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [process for process in map(look_up, pids) if process]


def descendants(roots: Iterable[int], processes: Iterable[Process]) -> list[Process]:
    children = defaultdict(list)
    for process in processes:
        children[process.parent].append(process)
    found = [child for root in roots for child in children.pop(root, [])]
    for process in found:
        found += children.pop(process.pid, [])
    return found


def send(processes: Iterable[Process], *signals: signal.Signals) -> None:
    """Send signals to those of `processes` that still exist."""
    for process in processes:
        now = look_up(process.pid)
        if now and now.started == process.started:  # Its number may have passed to another.
            with suppress(ProcessLookupError, PermissionError):
                for number in signals:
                    os.kill(process.pid, number)


def any_stopped(group: int) -> bool:
    """Tell whether a signal has stopped any member of a process group."""
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with suppress(OSError):
            if os.getpgid(pid) == group and b"\nState:\tT" in _read(pid, "status"):
                return True
    return False


def is_marked(process: Process, uid: int, variable: bytes) -> bool:
    """Tell whether `process` is the account's and started with NAME=value in its environment."""
    ours = b"\nUid:\t%d\t" % uid in _read(process.pid, "status")
    return ours and variable in _read(process.pid, "environ").split(b"\0")


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
