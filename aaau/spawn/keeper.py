"""The parent of one session's processes, orphans included. It ends them all before it exits.

It does so when the program exits, when a limit is passed, or when the server's end of the control
socket closes, which also happens if the server is killed.
"""

import json
import os
import select
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

from aaau.spawn import cgroups, processes
from aaau.spawn.launch import (
    HANDOVER_FD,
    PR_SET_CHILD_SUBREAPER,
    Launch,
    enable_prctl,
    open_terminal,
    spawn,
)
from aaau.spawn.waker import LOOK_SECONDS, Waker

GRACE_SECONDS = 2
_LIMIT_CHECK_SECONDS = 0.25


class Keeper:
    """Runs one session's program, and reports its start and end to the server."""

    def __init__(self, control: socket.socket, launch: Launch) -> None:
        self._control = control
        self._launch = launch
        self._leader = 0
        self._exit_status: int | None = None
        self._signals, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)

    def run(self, *, has_handover: bool) -> None:
        """Start the program, send its PTY to the server, and clean up when the session ends."""
        report: dict[str, object] = {}
        try:
            enable_prctl(PR_SET_CHILD_SUBREAPER)
            master, slave = open_terminal(self._launch)
            self._leader = spawn(self._launch, slave, has_handover=has_handover)
            self._waker = Waker(master, self._leader)
            if has_handover:
                os.close(HANDOVER_FD)
            self._send_report({}, master, slave)
            if limit := self._watch():
                report = {"limit": limit, "reason": f"it passed the limit of {limit}"}
        except Exception as error:
            report["reason"] = str(error)
        finally:
            self._end_everything()
        Path(self._launch.marker).unlink(missing_ok=True)
        self._send_report(report | {"exit_status": self._exit_status})

    def _send_report(self, report: dict[str, object], *fds: int) -> None:
        with suppress(ConnectionError):
            socket.send_fds(self._control, [json.dumps(report).encode()], fds)

    def _watch(self) -> str | None:
        """Wait until the session should end. Returns the limit that ended it, if one did."""
        launch = self._launch
        measuring = (launch.memory_bytes or launch.processes) and not launch.kernel_limits
        next_check = 0.0
        while self._reap() and self._exit_status is None:
            timeout = _LIMIT_CHECK_SECONDS if measuring else LOOK_SECONDS
            ready = select.select([self._control.fileno(), self._signals], [], [], timeout)[0]
            if self._control.fileno() in ready or signal.SIGTERM in self._take_signals():
                break
            self._waker.wake()
            if measuring and time.monotonic() >= next_check:
                next_check = time.monotonic() + _LIMIT_CHECK_SECONDS
                if passed := limit_passed(launch, self._descendants()):
                    self._kill_everything()
                    return passed
        was_killed = self._exit_status == 128 + signal.SIGKILL
        if was_killed and launch.memory_bytes and cgroups.ran_out_of_memory(launch.cgroup):
            return _memory_limit(launch)
        return None

    def _end_everything(self) -> None:
        """Ask every process to end, and kill those that are left after the grace period."""
        if self._reap():
            processes.send(self._descendants(), signal.SIGHUP, signal.SIGTERM, signal.SIGCONT)
        deadline = time.monotonic() + GRACE_SECONDS
        while self._reap() and (left := deadline - time.monotonic()) > 0:
            self._await_signal(left)
        self._kill_everything()

    def _kill_everything(self) -> None:
        if self._launch.cgroup:
            with suppress(OSError):  # The loop below needs no cgroup.
                cgroups.destroy(Path(self._launch.cgroup))
        while self._reap():
            processes.send(self._descendants(), signal.SIGKILL)
            self._await_signal(0.02)

    def _reap(self) -> bool:
        """Collect the children that have exited, and return whether any descendant is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._leader and self._exit_status is None:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self._exit_status = code if code >= 0 else 128 - code
        except ChildProcessError:
            return False
        return True

    def _descendants(self) -> list[processes.Process]:
        return processes.descendants([os.getpid()], processes.all_processes())

    def _await_signal(self, timeout: float) -> None:
        select.select([self._signals], [], [], timeout)
        self._take_signals()

    def _take_signals(self) -> bytes:
        try:
            return os.read(self._signals, 4096)
        except BlockingIOError:
            return b""


def limit_passed(launch: Launch, family: list[processes.Process]) -> str | None:
    """Name the limit that the session's processes have passed, if any."""
    if 0 < launch.processes < sum(process.threads for process in family):
        return f"{launch.processes} processes"
    if 0 < launch.memory_bytes < sum(process.resident_bytes for process in family):
        return _memory_limit(launch)
    return None


def _memory_limit(launch: Launch) -> str:
    return f"{launch.memory_bytes // 2**20} MiB of memory"
