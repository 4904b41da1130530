"""Keeps a run's network alive, and makes sockets in it for the runner.

A socket stays in the network where it was made, so the runner can listen and connect there from
outside. This is run as a script, with a socket pair as its standard input, and ends with that.
"""

import os
import socket

if __name__ == "__main__":
    with socket.socket(fileno=0) as runner:
        runner.send(str(os.getpid()).encode())
        while family := runner.recv(1):
            try:
                with socket.socket(family[0]) as made:
                    socket.send_fds(runner, [b"."], [made.fileno()])
            except OSError:
                runner.send(b"!")
