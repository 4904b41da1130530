"""Reads and writes, from outside the sandbox, in folders that a run can change.

A run may put a link or a pipe anywhere in them, even while the runner is at work. So folders are
opened one name at a time, and nothing here follows a link.
"""

import os
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def entered(
    top: Path, names: Sequence[str] = (), *, make: bool = False, clear: bool = False
) -> Iterator[Path]:
    """Yield a path that stays the folder `top/names`, whatever is renamed meanwhile.

    `make` creates missing folders, and `clear` first deletes a file or link that is in the way.
    Otherwise either raises OSError.
    """
    with ExitStack() as stack:

        def enter(path: Path) -> Path:
            stack.callback(os.close, descriptor := os.open(path, _FOLDER))
            pinned, mode = Path(f"/proc/self/fd/{descriptor}"), os.fstat(descriptor).st_mode
            if mode & stat.S_IRWXU != stat.S_IRWXU:
                pinned.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
            return pinned

        folder = enter(top)
        for name in names:
            if clear and not is_folder(folder / name):
                (folder / name).unlink(missing_ok=True)
            if make:
                with suppress(FileExistsError):
                    (folder / name).mkdir(0o700)
            folder = enter(folder / name)
        yield folder


def is_folder(path: Path) -> bool:
    """Tell whether a path is a folder itself, and not a link to one."""
    try:
        return stat.S_ISDIR(path.lstat().st_mode)
    except FileNotFoundError:
        return False


def discard(path: Path, trash: Path) -> None:
    """Take whatever is at a path away. A folder is moved into `trash`, to be deleted later."""
    if is_folder(path):
        trash.mkdir(0o700, parents=True, exist_ok=True)
        with entered(path):  # Only a folder that may be written can be moved.
            path.rename(tempfile.mkdtemp(dir=trash))
    else:
        path.unlink(missing_ok=True)


def link(top: Path, names: Sequence[str], target: Path, trash: Path) -> None:
    """Make `top/names` a link to `target`, in the place of whatever is there."""
    with entered(top, names[:-1], make=True, clear=True) as folder:
        path = folder / names[-1]
        if not (path.is_symlink() and path.readlink() == target):
            discard(path, trash)
            path.symlink_to(target)


def matching(top: Path, pattern: str) -> list[Path]:
    """List the paths, relative to `top`, that match a pattern such as `sessions/*/*.jsonl`."""
    found = [Path()]
    for part in pattern.split("/"):
        folders, found = found, []
        for folder in folders:
            with suppress(OSError), entered(top, folder.parts) as pinned:
                found += [folder / name for name in os.listdir(pinned) if fnmatchcase(name, part)]
    return found


def reading(path: Path) -> IO[bytes]:
    """Open a regular file. Raises OSError for anything else."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(f"{path.name} is not a regular file")
    return open(descriptor, "rb")


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[IO[bytes]]:
    """Yield a new file, which takes the place of `path` once it is complete."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".forgebot-")
    try:
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            yield file
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise


def write(path: Path, content: bytes, *, is_durable: bool = False) -> None:
    """Replace a file at one stroke. With `is_durable`, the content is on the disk before that."""
    with replacing(path) as file:
        file.write(content)
        if is_durable:
            file.flush()
            os.fsync(file.fileno())
