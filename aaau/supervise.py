"""Runs `ssh` to its end, then restores the terminal and explains a failure."""

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`.
import os
import termios

from aaau.errors import BridgeError, printable
from aaau.terminal.modes import RESET

_SSH_FAILED = 255
_FORWARDED = (_signal.SIGHUP, _signal.SIGINT, _signal.SIGQUIT, _signal.SIGTERM)
_NO_SERVER = "check the host and port, and that the server runs with --listen"
_LOST = "the link to the server was lost; `aaau ls` shows whether the session still runs"
_ADVICE = {
    b"Permission denied (": "ask an administrator to add your public key to the server's key file",
    b"ssh: connect to host": _NO_SERVER,
    b"ssh: Could not resolve": _NO_SERVER,
    b"closed by remote host": _LOST,
    b"Connection closed by": _LOST,
    b"Connection reset": _LOST,
    b"Broken pipe": _LOST,
    b"not responding": _LOST,
}


def supervise(command: list[str], env: dict[str, str], *, draws: bool, interactive: bool) -> int:
    """Run the `ssh` command, pass signals on to it, and return the exit status for `aaau`.

    `draws` says that a session's output goes to a terminal, and `interactive` that its keys come
    from one too.
    """
    settings = termios.tcgetattr(0) if interactive else None
    received: list[int] = []
    heeded = [n for n in _FORWARDED if _signal.getsignal(n) != _signal.SIG_IGN]  # As under nohup.
    _signal.pthread_sigmask(_signal.SIG_BLOCK, _FORWARDED)
    pid, errors = _spawn(command, env)

    def forward(number: int, _frame: object) -> None:
        # Asked politely, ssh first waits for a terminal that may have stopped reading.
        os.kill(pid, _signal.SIGKILL if received else _signal.SIGTERM)
        received.append(number)

    for number in heeded:
        _signal.signal(number, forward)
    _signal.pthread_sigmask(_signal.SIG_UNBLOCK, _FORWARDED)
    complaint, advice = _relay(errors)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)  # Unreaped, its id cannot pass to another.
    for number in heeded:
        _signal.signal(number, _signal.SIG_DFL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    # On an orderly end the server has reset the modes, and ssh the line settings.
    cut_off = status == _SSH_FAILED and advice in (_LOST, "")
    try:
        if settings and (received or status < 0 or cut_off):
            termios.tcsetattr(0, termios.TCSANOW, settings)
            os.write(1, RESET + b"\r\n")
        elif draws and not interactive:  # The server does not know of this terminal.
            os.write(1, RESET)
    except (OSError, termios.error):
        received.append(_signal.SIGHUP)  # The terminal has gone.
    if received:
        return 128 + received[0]
    if status == _SSH_FAILED and advice:
        raise BridgeError(_LOST if advice == _LOST else f"{complaint}: {advice}")
    return status if status >= 0 else 128 - status


def _spawn(command: list[str], env: dict[str, str]) -> tuple[int, int]:
    """Start `ssh`, and return its pid and the pipe that is its standard error."""
    reader, writer = os.pipe()
    try:
        pid = os.posix_spawnp(
            command[0],
            command,
            env,
            file_actions=[(os.POSIX_SPAWN_DUP2, writer, 2)],
            setsigmask=(),
            setsigdef=[_signal.SIGPIPE],
        )
    except OSError as error:
        raise BridgeError(
            f"cannot run ssh ({error.strerror}): is OpenSSH's client installed?"
        ) from None
    os.close(writer)
    return pid, reader


def _relay(errors: int) -> tuple[str, str]:
    """Copy ssh's messages to standard error, except a known failure, which is returned with advice.

    Printed at once, the failure would vanish with the alternate screen.
    """
    failure = "", ""
    with open(errors, "rb") as lines:
        for line in lines:
            known = [advice for words, advice in _ADVICE.items() if words in line]
            if known and not line.startswith(b"aaau: "):
                failure = printable(line.decode(errors="replace").strip(" .\r\n")), known[0]
                continue
            try:  # noqa: SIM105 (`contextlib` is slow to import)
                os.write(2, line)
            except OSError:
                pass
    return failure
