"""Protects the runner's own process, and finds and kills its descendants."""

import asyncio
import ctypes
import os
import signal
import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER = 4, 36
UNCLAIMED_SECONDS = 1
KILL_SECONDS = 5


def _prctl(option: int, value: int) -> None:
    arguments = map(ctypes.c_ulong, (value, 0, 0, 0))
    if ctypes.CDLL(None, use_errno=True).prctl(option, *arguments):
        raise OSError(ctypes.get_errno(), "prctl failed")


def hide_memory() -> None:
    """Close this process's memory and descriptors to other processes of the account."""
    _prctl(PR_SET_DUMPABLE, 0)


def adopt_orphans() -> None:
    """Become the parent of orphaned descendants, and reap them when they exit.

    Daemons then stay in our process tree, where `kill_descendants` finds them.
    """
    _prctl(PR_SET_CHILD_SUBREAPER, 1)
    loop = asyncio.get_running_loop()
    pending = False

    def notice() -> None:
        nonlocal pending
        if not pending:
            pending = True
            loop.call_later(UNCLAIMED_SECONDS, look)

    def look() -> None:
        nonlocal pending
        pending = False
        # Whoever started a child gets the time to collect its status first.
        for pid in filter(_has_exited, children()):
            loop.call_later(UNCLAIMED_SECONDS, _reap, pid)

    loop.add_signal_handler(signal.SIGCHLD, notice)


def children() -> set[int]:
    """Return the ids of this process's direct children."""
    # Not every kernel has /proc/PID/task/TID/children.
    return {int(pid) for pid in os.listdir("/proc") if pid.isdigit() and _is_child(int(pid))}


def _is_child(pid: int) -> bool:
    with suppress(ChildProcessError):
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return True
    return False


def _has_exited(pid: int) -> bool:
    with suppress(ChildProcessError):
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    return False


def _reap(pid: int) -> None:
    with suppress(ChildProcessError):
        os.waitpid(pid, os.WNOHANG)


async def kill_descendants(spared: Collection[int] = ()) -> None:
    """Kill every descendant but the spared children and theirs, and wait until they are gone."""
    with suppress(TimeoutError):
        async with asyncio.timeout(KILL_SECONDS):
            while doomed := [pid for pid in children() - set(spared) if not _has_exited(pid)]:
                for pid in doomed:
                    with suppress(ProcessLookupError, PermissionError):
                        os.kill(pid, signal.SIGKILL)
                await asyncio.sleep(0.005)


async def in_thread(blocking: Callable[[], T]) -> T:
    """Run a blocking call in a daemon thread and return its result.

    Unlike with `asyncio.to_thread`, a call that never returns does not keep the runner alive.
    """
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def call() -> None:
        try:
            result.set_result(blocking())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return await asyncio.wrap_future(result)
