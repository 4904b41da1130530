"""The bridge's exceptions. Each reads as one line that says what to do."""


class BridgeError(Exception):
    """The base of every error that aaau raises."""


class BridgeUnreachable(BridgeError):
    """The server could not be reached, turned us away or did not answer.

    The request may or may not have been carried out.
    """


class BridgeRefused(BridgeError):
    """The server said no.

    `code` is "limit", "program" (it cannot be executed), "unknown_session", "forbidden" or
    "invalid".
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])


def cannot_connect(socket: object, error: OSError) -> BridgeUnreachable:
    """Explain a failure to connect to the server's socket."""
    if isinstance(error, FileNotFoundError | ConnectionRefusedError):
        advice = "start one with `aaau-server run`, or name another socket"
        return BridgeUnreachable(f"no server is listening at {socket}: {advice}")
    if isinstance(error, PermissionError):
        advice = "ask an administrator for access to it"
        return BridgeUnreachable(f"no permission to open {socket}: {advice}")
    return BridgeUnreachable(f"cannot connect to {socket}: {error.strerror or error}")


def check_greeting(socket: object, greeting: bytes) -> None:
    """Raise the reason that a server sent in place of an SSH greeting, if it turned us away."""
    if not greeting.startswith(b"SSH-"):
        reason = printable(greeting.decode(errors="replace").strip())
        raise BridgeUnreachable(reason or f"the server at {socket} hung up: try again")


def printable(text: str) -> str:
    """Escape `text` to one line that cannot send commands to a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
