"""Continues a program that has stopped itself, since no shell is there to take `fg`."""

import os
import signal
import time
from contextlib import suppress

from aaau.spawn import processes

LOOK_SECONDS = 2


class Waker:
    """Does for a session's program what `fg` would, and leaves a shell's jobs to that shell."""

    def __init__(self, terminal: int, program: int) -> None:
        self._terminal = terminal
        self._program = program
        self._next_look = time.monotonic() + LOOK_SECONDS
        self._stopped_group: int | None = None

    def wake(self) -> None:
        """Continue what has stopped. Call it after each SIGCHLD, and every `LOOK_SECONDS`."""
        with suppress(OSError):  # Any of the processes may have just ended.
            if stop := os.waitid(os.P_PID, self._program, os.WSTOPPED | os.WNOHANG):
                group = os.getpgid(self._program)
                if stop.si_status in (signal.SIGTTIN, signal.SIGTTOU):
                    os.tcsetpgrp(self._terminal, group)  # Or it would stop again at once.
                os.killpg(group, signal.SIGCONT)
            if time.monotonic() >= self._next_look:
                self._next_look = time.monotonic() + LOOK_SECONDS
                self._wake_foreground()

    def _wake_foreground(self) -> None:
        """Continue a stopped process behind a wrapper script, of which only the wrapper is told.

        A shell takes the terminal back from a job that stops. So a group other than the program's
        is continued only if it still has the terminal at the next look.
        """
        group, stopped_before = os.tcgetpgrp(self._terminal), self._stopped_group
        self._stopped_group = None
        if group > 0 and processes.any_stopped(group):
            if group in (self._program, stopped_before):
                os.killpg(group, signal.SIGCONT)
            else:
                self._stopped_group = group
