"""`aaau`: runs the stock `ssh` against a server, and puts the terminal back afterwards.

Every import here is paid for on each start, which is why `_socket` stands in for its wrapper.
"""

import _socket
import os
import sys

from aaau import arguments
from aaau.errors import BridgeError, BridgeRefused, cannot_connect, check_greeting
from aaau.supervise import supervise

_GREETING_SECONDS = 30
_INTERRUPTED = 130
_COMMON = (
    "LogLevel=ERROR",
    "EscapeChar=none",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
)
_REMOTE = ("PreferredAuthentications=publickey", "ServerAliveInterval=30")
_PINNED = ("GlobalKnownHostsFile=/dev/null", "StrictHostKeyChecking=yes", "UpdateHostKeys=no")
# The path identifies the server, and the kernel tells the server who we are.
_LOCAL = (
    "ProxyUseFdpass=yes",
    "BatchMode=yes",
    "StrictHostKeyChecking=no",
    "UserKnownHostsFile=/dev/null",
    "GlobalKnownHostsFile=/dev/null",
    "IdentityAgent=none",
    "IdentityFile=none",
    "KexAlgorithms=curve25519-sha256",
    "Ciphers=aes128-gcm@openssh.com",
    # Newer clients send keys on a 20 ms beat to hide their timing from the network.
    "IgnoreUnknown=ObscureKeystrokeTiming",
    "ObscureKeystrokeTiming=no",
)


def main() -> None:
    try:
        sys.exit(_run(sys.argv[1:]))
    except BridgeError as error:
        print(f"aaau: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, BridgeRefused) else 1)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


def _run(argv: list[str]) -> int:
    """Run `ssh` for this command line, and return the exit status."""
    parsed = arguments.parse(argv)
    options = parsed.options
    if "--help" in options:
        print(arguments.USAGE, end="")
        return 0
    try:
        request = " ".join(map(_quote, argv)).encode()
    except UnicodeError:
        raise BridgeRefused("invalid", "arguments must be valid UTF-8") from None
    prints_only = parsed.action in ("ls", "kill") or options.keys() & {"--detach", "--cast"}
    draws = not prints_only and os.isatty(1)
    interactive = draws and os.isatty(0)
    env = dict(os.environ)
    if "--host" in options:
        where = _remote(options["--host"])
    else:
        where = _local(options.get("--socket") or _default_socket())
        env["SHELL"] = "/bin/sh"  # For the ProxyCommand: a service account's shell runs nothing.
    ssh = ["ssh", "-tt" if interactive else "-T", *(["-n"] if prints_only else [])]
    command = [*ssh, *_as_options(_COMMON), *where, os.fsdecode(b"aaau " + request)]
    return supervise(command, env, draws=draws, interactive=interactive)


def _default_socket() -> str:
    personal = os.path.join(arguments.personal_folder(), "server.sock")
    only_personal = os.path.exists(personal) and not os.path.exists(arguments.SYSTEM_SOCKET)
    return os.environ.get("AAAU_SOCKET") or (personal if only_personal else arguments.SYSTEM_SOCKET)


def _local(socket: str) -> list[str]:
    """Check that the server at a Unix socket admits us, and return ssh's arguments for it."""
    probe = _socket.socket(_socket.AF_UNIX)
    probe.settimeout(_GREETING_SECONDS)
    try:
        probe.connect(socket)
        check_greeting(socket, probe.recv(1024))
    except OSError as error:
        raise cannot_connect(socket, error) from None
    finally:
        probe.close()
    dial = [sys.executable, "-IS", os.path.join(os.path.dirname(__file__), "dial.py"), socket]
    proxy = "ProxyCommand=" + " ".join(map(_quote, dial)).replace("%", "%%")
    return ["-F", "none", *_as_options((*_LOCAL, proxy)), "--", "aaau@aaau-server"]


def _remote(address: str) -> list[str]:
    """Return ssh's arguments for a remote server. Without a port, its configuration decides."""
    host, colon, port = address.rpartition(":")
    if not colon or "]" in port or (":" in host and not host.endswith("]")):
        host, port = address, ""
    elif not (port.isascii() and port.isdigit() and 0 < int(port) < 2**16):
        raise BridgeRefused("invalid", "-H takes [USER@]HOST[:PORT], with a port from 1 to 65535")
    host = host.replace("[", "").replace("]", "")
    options = [*_as_options(_REMOTE), *(["-p", port] if port else [])]
    if identity := os.environ.get("AAAU_IDENTITY"):
        options += ["-i", identity]
    if known := os.environ.get("AAAU_KNOWN_HOSTS"):
        options += _as_options((f'UserKnownHostsFile="{known}"', *_PINNED))
    return [*options, "--", host]


def _as_options(options: tuple[str, ...]) -> list[str]:
    return ["-o" + option for option in options]


def _quote(word: str) -> str:
    return "'" + word.replace("'", "'\\''") + "'"


if __name__ == "__main__":
    main()
