"""Creates and checks the server's folders, locks, sockets and host key."""

import fcntl
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import asyncssh

from aaau.errors import BridgeError
from aaau.server.account import AgentAccount
from aaau.server.settings import listen_address

_MAX_SOCKET_PATH_BYTES = 107


def make_folder(path: Path, mode: int, agent: AgentAccount) -> Path:
    """Create a folder if it is missing, and refuse one that the agent can write to.

    One that exists keeps its mode.
    """
    if not path.exists():
        if not path.parent.exists():
            make_folder(path.parent, 0o755, agent)
        path.mkdir(exist_ok=True)
        path.chmod(mode)
    status = path.stat()
    if not stat.S_ISDIR(status.st_mode):
        raise BridgeError(f"{path} is not a folder: move it, or name another place")
    is_like_tmp = status.st_mode & stat.S_ISVTX and status.st_uid != agent.uid
    if agent.can_write(status) and not is_like_tmp:
        raise BridgeError(f"the agent can write to {path}: leave that to root, or name another")
    return path


def private_folder(path: Path) -> Path:
    """Create a folder if it is missing, and close it to other accounts."""
    path.mkdir(0o700, exist_ok=True)
    return _make_private(path, 0o700)


def private_file(path: Path) -> Path:
    """Create a file if it is missing, and close it to other accounts."""
    if not os.path.lexists(path):
        path.touch(0o600, exist_ok=False)
    return _make_private(path, 0o600)


def _make_private(path: Path, mode: int) -> Path:
    if path.lstat().st_uid != os.geteuid():
        raise BridgeError(f"{path} belongs to another account: remove it, or name another place")
    path.chmod(mode)
    return path


@contextmanager
def exclusive_lock(folder: Path, complaint: str) -> Iterator[None]:
    """Hold a lock on a folder, or raise `complaint` if another process holds it."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BridgeError(complaint) from None
        yield
    finally:
        os.close(fd)


def check_socket_path(path: Path) -> None:
    if len(bytes(path)) > _MAX_SOCKET_PATH_BYTES:
        raise BridgeError(
            f"{path} is too long for a socket: keep to {_MAX_SOCKET_PATH_BYTES} bytes"
        )
    if path.exists() and not path.is_socket():
        raise BridgeError(f"{path} exists and is not a socket: name another path with -s")


@contextmanager
def local_listener(path: Path, agent: AgentAccount) -> Iterator[socket.socket]:
    """Listen on a Unix socket, replacing one that a dead server left, and remove it afterwards."""
    with socket.socket(socket.AF_UNIX) as listener:
        if path.exists():
            with socket.socket(socket.AF_UNIX) as probe:
                probe.setblocking(False)
                if probe.connect_ex(str(path)) == 0:
                    raise BridgeError(f"another program listens at {path}: name another socket")
            path.unlink()
        listener.bind(str(path))
        try:
            # Anybody may knock, so that a refusal can be explained and logged.
            path.chmod(0o666 if agent.separated else 0o600)
            listener.listen(1024)
            yield listener
        finally:
            path.unlink(missing_ok=True)


def remote_listener(text: str) -> socket.socket:
    address = listen_address(text)
    try:
        family = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0][0]
        return socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        raise BridgeError(f"cannot listen on {text}: {error.strerror}; name another") from None


def new_key() -> asyncssh.SSHKey:
    return asyncssh.generate_private_key("ssh-ed25519")


def host_key(path: Path) -> asyncssh.SSHKey:
    """Read the server's host key, creating it on first use."""
    if not path.exists():
        draft = path.with_name(path.name + ".new")
        new_key().write_private_key(draft)
        draft.replace(path)
    if path.stat().st_mode & 0o077 or path.stat().st_uid != os.geteuid():
        raise BridgeError(f"others can read the host key {path}: make it this account's, mode 600")
    try:
        return asyncssh.read_private_key(path)
    except asyncssh.KeyImportError as error:
        raise BridgeError(f"{path} is no host key ({error}): remove it to get a new one") from None
