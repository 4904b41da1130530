"""Runs a command as a terminal's foreground job, and continues it whenever it stops itself.

Agents' interfaces suspend themselves on Ctrl-Z, and a takeover has no shell for `fg`. This leads
the terminal's session in a shell's place. If the command did, the kernel would discard its SIGTSTP,
and it would wait for ever for a SIGCONT. A real shell's jobs are left to that shell.

It is run as a script inside the sandbox, and imports only the standard library.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

TERMINAL = 0
LOOK_SECONDS = 2
AWAITED = {signal.SIGCHLD, signal.SIGHUP}


def wrap(command: list[str]) -> list[str]:
    """Return a command line that claims its standard input as its terminal and runs `command`."""
    return ["setsid", "--ctty", "--wait", sys.executable, "-IS", __file__, *command]


def main(command: list[str]) -> int:
    """Run the command to its end, and return its exit status as a shell would."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {*AWAITED, signal.SIGTTOU})
    try:
        job = subprocess.Popen(command, process_group=0, preexec_fn=_take_terminal)
    except OSError as error:
        print(f"Cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    stopped_group = None
    while (status := job.poll()) is None:
        received = signal.sigtimedwait(AWAITED, LOOK_SECONDS)
        with suppress(OSError):  # The processes or the terminal may have just gone.
            if not received:
                stopped_group = _wake_foreground(job.pid, stopped_group)
            elif received.si_signo == signal.SIGHUP:  # Only a session's leader is told.
                os.killpg(job.pid, signal.SIGHUP)
            elif stop := os.waitid(os.P_PID, job.pid, os.WSTOPPED | os.WNOHANG):
                if stop.si_status in (signal.SIGTTIN, signal.SIGTTOU):
                    os.tcsetpgrp(TERMINAL, job.pid)  # Or it would stop again at once.
                os.killpg(job.pid, signal.SIGCONT)
    return status if status >= 0 else 128 - status


def _take_terminal() -> None:
    os.tcsetpgrp(TERMINAL, os.getpid())
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _wake_foreground(job: int, stopped_before: int | None) -> int | None:
    """Continue a stopped process behind a wrapper script, of which only the wrapper is told.

    A shell takes the terminal back from a job that stops. So a group other than the command's is
    only returned at first, and continued if it still has the terminal at the next look.
    """
    group = os.tcgetpgrp(TERMINAL)
    if group > 0 and any(_is_stopped(path, group) for path in Path("/proc").glob("[0-9]*")):
        if group not in (job, stopped_before):
            return group
        os.killpg(group, signal.SIGCONT)
    return None


def _is_stopped(process: Path, group: int) -> bool:
    with suppress(OSError):
        if os.getpgid(int(process.name)) == group:
            return b"\nState:\tT" in (process / "status").read_bytes()
    return False


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
