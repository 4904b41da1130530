"""Guards the data folder: one gateway uses it at a time, and root makes no files in it."""

import fcntl
import os
import pwd
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from forgebot.errors import ForgebotError


class InUse(ForgebotError):
    """Another gateway holds the data folder's lock."""


@contextmanager
def sole_user_of(data_dir: Path) -> Iterator[None]:
    """Hold the data folder's lock, or raise `InUse`."""
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (data_dir / "lock").open("a")
    except OSError as error:
        raise ForgebotError(f"cannot use the data_dir {data_dir}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUse(f"another gateway is using {data_dir}") from None
        yield


def owner_of(data_dir: Path) -> pwd.struct_passwd | None:
    with suppress(OSError, KeyError):
        return pwd.getpwuid(data_dir.stat().st_uid)
    return None


@contextmanager
def as_owner_of(data_dir: Path) -> Iterator[None]:
    """Make root act as the folder's owner, with that account's rights and owning new files."""
    with ExitStack() as stack:
        if os.geteuid() == 0 and (owner := owner_of(data_dir)) and owner.pw_uid != 0:
            stack.callback(os.setgroups, os.getgroups())
            os.initgroups(owner.pw_name, owner.pw_gid)
            stack.callback(os.setegid, os.getegid())
            os.setegid(owner.pw_gid)
            stack.callback(os.seteuid, 0)
            os.seteuid(owner.pw_uid)
            # libpq looks there for certificates, and gives up on TLS if it may not.
            stack.callback(os.environ.update, HOME=os.path.expanduser("~"))
            os.environ["HOME"] = owner.pw_dir
        yield
