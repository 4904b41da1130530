"""A ProxyCommand that connects to a Unix socket and passes the connection to `ssh`.

It runs without site-packages on every start of `aaau`, so it imports only built-in modules.
"""

import _socket
import sys

if __name__ == "__main__":
    sock = _socket.socket(_socket.AF_UNIX)
    try:
        sock.connect(sys.argv[1])
    except OSError as error:
        sys.exit(f"aaau: cannot connect to {sys.argv[1]}: {error.strerror}")
    descriptor = sock.fileno().to_bytes(4, sys.byteorder)
    parcel = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)
    _socket.socket(fileno=1).sendmsg([b"\0"], [parcel])
