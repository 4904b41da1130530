"""aaau: shared terminals for programs that run under an account of their own."""

# Importing `typing` would slow every start of the `aaau` command.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from aaau.client import Bridge, Remote
    from aaau.errors import BridgeError, BridgeRefused, BridgeUnreachable
    from aaau.wire import Screen, SessionInfo, TextRun

__all__ = [
    "Bridge",
    "BridgeError",
    "BridgeRefused",
    "BridgeUnreachable",
    "Remote",
    "Screen",
    "SessionInfo",
    "TextRun",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'aaau' has no attribute {name!r}")
    from aaau import client

    return getattr(client, name)
