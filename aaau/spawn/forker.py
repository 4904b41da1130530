"""A small process that forks a keeper, the parent of a session's processes, for each session.

The server cannot do that itself, since running Python after a fork is unsafe beside threads.
"""

import json
import os
import signal
import socket
import traceback

from aaau.spawn.keeper import Keeper
from aaau.spawn.launch import HANDOVER_FD, Launch


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps the keepers.
    os.dup2(0, HANDOVER_FD)  # Nothing else may get this number.
    server = socket.socket(fileno=HANDOVER_FD)
    while fds := socket.recv_fds(server, 1, 4)[1]:
        if os.fork() == 0:
            try:
                server.detach()
                _keep(*fds)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        for fd in fds:
            os.close(fd)


def _keep(control: int, description: int, _marker_lock: int, handover: int | None = None) -> None:
    """Become a session's keeper, with the descriptors that the server sent."""
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.dup2(nothing if handover is None else handover, HANDOVER_FD)
    if handover is not None:
        os.close(handover)
    with open(description, "rb") as file:
        launch = Launch(**json.load(file))
    Keeper(socket.socket(fileno=control), launch).run(has_handover=handover is not None)


if __name__ == "__main__":
    main()
