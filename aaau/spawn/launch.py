"""Starts one program on a PTY, as the agent account. Runs in a keeper, which has one thread."""

import ctypes
import errno
import fcntl
import os
import shutil
import signal
import termios
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from aaau.spawn import cgroups

HANDOVER_FD = 3
PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 36, 38
_IUTF8 = 0o40000
_MFD_CLOEXEC = 1
_INSTALL_IT = "install it for the agent account, or give its full path"
_CHECK_IT = "check that the agent account can run it"
_TERMINAL_SIGNALS = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT),
    *(signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU),
)
_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Launch:
    """All that a keeper needs to start and limit one program."""

    command: list[str]
    env: dict[str, str]
    home: str
    columns: int
    rows: int
    uid: int
    gid: int
    groups: list[int] | None
    """The account's groups. None when the program stays in the server's own account."""
    marker: str
    """A file that exists for as long as any of the session's processes may."""
    cgroup: str | None
    kernel_limits: bool
    memory_bytes: int
    processes: int


def enable_prctl(option: int) -> None:
    """Switch on a prctl(2) option for this process."""
    if _libc.prctl(option, *map(ctypes.c_ulong, (1, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), "prctl failed")


def memory_file(name: str) -> int:
    """Create a file that never reaches a disk, and return its descriptor."""
    # Pythons that are built for old systems, as conda-forge's are, lack `os.memfd_create`.
    if (descriptor := _libc.memfd_create(name.encode(), _MFD_CLOEXEC)) < 0:
        raise OSError(ctypes.get_errno(), "memfd_create failed")
    return int(descriptor)


def open_terminal(launch: Launch) -> tuple[int, int]:
    """Open a PTY as this process's controlling terminal, and return its master and slave.

    The keeper leads the session, as a shell would. If the program did, the kernel would discard
    its SIGTSTP, and an interface that suspends itself would wait for ever for a SIGCONT.
    """
    for number in _TERMINAL_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    os.setsid()
    master, slave = os.openpty()
    fcntl.ioctl(slave, termios.TIOCSCTTY, 0)
    termios.tcsetwinsize(slave, (launch.rows, launch.columns))
    return master, slave


def spawn(launch: Launch, terminal: int, *, has_handover: bool) -> int:
    """Start the program as the terminal's foreground job, and return its pid.

    Raises if it cannot be executed. `subprocess` is no help: it hides why a switch of account
    failed, and says "Permission denied" of a missing program if any folder on the path is closed.
    """
    if launch.cgroup:
        limits = (launch.memory_bytes, launch.processes) if launch.kernel_limits else (0, 0)
        cgroups.create(Path(launch.cgroup), *limits)
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.setpgid(0, 0)
            os.tcsetpgrp(terminal, os.getpid())
            for fd in (0, 1, 2):
                os.dup2(terminal, fd)
            os.closerange(HANDOVER_FD + 1 if has_handover else HANDOVER_FD, writer)
            os.closerange(writer + 1, os.sysconf("SC_OPEN_MAX"))
            _execute(launch, has_handover)
        except Exception as error:
            os.write(writer, str(error).encode(errors="replace"))
        finally:
            os._exit(127)
    os.close(writer)
    with open(reader, "rb") as failure:  # A successful exec closes it unwritten.
        if reason := failure.read():
            raise RuntimeError(reason.decode())
    return pid


def _execute(launch: Launch, has_handover: bool) -> NoReturn:
    """Become the program, which is searched for as the agent and on the agent's PATH."""
    try:
        _enter_account(launch, has_handover)
    except OSError as error:
        raise RuntimeError(f"its account or home cannot be entered ({error})") from None
    program = launch.command[0]
    if "/" not in program and not shutil.which(program, path=launch.env["PATH"]):
        raise RuntimeError(f"{os.strerror(errno.ENOENT)}; {_INSTALL_IT}")
    try:
        os.execvpe(program, launch.command, launch.env)
    except OSError as error:
        raise RuntimeError(f"{error.strerror}; {_CHECK_IT}") from None


def _enter_account(launch: Launch, has_handover: bool) -> None:
    """Reset signals, join the cgroup, and switch to the agent's account and home."""
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    settings = termios.tcgetattr(0)
    settings[0] |= _IUTF8
    termios.tcsetattr(0, termios.TCSANOW, settings)
    if launch.cgroup:
        cgroups.join(Path(launch.cgroup))
    if launch.groups is not None:
        for fd in (0, HANDOVER_FD) if has_handover else (0,):
            os.fchmod(fd, 0o600)
            os.fchown(fd, launch.uid, -1)  # Otherwise /dev/stderr and /dev/fd/3 cannot be opened.
        os.setgroups(launch.groups)
        os.setresgid(launch.gid, launch.gid, launch.gid)
        os.setresuid(launch.uid, launch.uid, launch.uid)
        enable_prctl(_PR_SET_NO_NEW_PRIVS)
    os.umask(0o022)
    os.chdir(launch.home)
