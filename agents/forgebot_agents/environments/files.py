"""Takes what `setup` made out of a build's workspace, and puts a copy of it into a run's.

Both sides are the work of runs, so nothing here follows a link. Call these functions only while no
process of the sandbox is alive.
"""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from forgebot_agents import storage
from forgebot_agents.sandbox import run_files
from forgebot_agents.shell import SH, Shell

Tree = dict[str, "Tree | None"]
"""The names in a folder. A folder has its own tree, and anything else None."""


def tree_of(folder: Path) -> Tree:
    """List a checkout. Git's own folders count as files, so that nothing is taken from them."""
    with os.scandir(folder) as entries:
        return {
            entry.name: tree_of(Path(entry))
            if entry.name != ".git" and entry.is_dir(follow_symlinks=False)
            else None
            for entry in entries
        }


def keep_only_new(folder: Path, before: Tree, below: Path = Path()) -> Iterator[Path]:
    """Delete what a checkout had `before`, and yield the topmost paths that are left."""
    for name in os.listdir(folder):
        path = folder / name
        if name not in before:
            yield below / name
        elif (inner := before[name]) is not None and run_files.is_folder(path):
            _let_write(path)
            yield from keep_only_new(path, inner, below / name)
            with suppress(OSError):
                path.rmdir()
        else:
            storage.remove(path) if run_files.is_folder(path) else path.unlink()


async def make_readable(*folders: Path) -> None:
    await _run("chmod", "-R", "u+rX", "--", *map(str, folders))


async def copy(sources: Iterable[Path], target: Path) -> None:
    """Copy folders into `target`, sharing blocks where the file system can do that safely.

    In one call, so that what a package manager has linked from its cache stays linked in the copy.
    """
    os.mkdir(target, 0o700)
    keeping = ("--no-dereference", "--preserve=mode,timestamps,links", "--reflink=auto")
    await _run("cp", "-R", *keeping, "--", *map(str, sources), str(target))


def place(source: Path, paths: Iterable[Path], target: Path) -> bool:
    """Move paths from one folder to another, and tell whether all of their places were free."""
    is_whole = True
    for path in paths:
        try:
            with run_files.entered(target, path.parent.parts, make=True) as folder:
                if os.path.lexists(folder / path.name):
                    is_whole = False
                else:
                    move(source / path, folder / path.name)
        except NotADirectoryError:
            is_whole = False
    return is_whole


def merge(source: Path, target: Path) -> None:
    """Move a folder's contents into another, except where that has something of the same name."""
    _let_write(source)
    _let_write(target)
    for name in os.listdir(source):
        if not os.path.lexists(target / name):
            move(source / name, target / name)
        elif run_files.is_folder(source / name) and run_files.is_folder(target / name):
            merge(source / name, target / name)


def move(source: Path, target: Path) -> None:
    """Move a file, a link or a folder to a path that is free."""
    _let_write(source)  # Only a folder that may be written can be moved.
    shutil.move(source, target)


def _let_write(path: Path) -> None:
    mode = path.lstat().st_mode
    if stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU:
        path.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)


async def _run(*argv: str) -> None:
    shell, said = Shell([SH], Path("/"), {"PATH": os.defpath, "LC_ALL": "C"}), bytearray()
    try:
        if await shell.run(argv, lambda data: said.extend(data[: 1000 - len(said)])):
            raise OSError(said.decode(errors="replace").partition("\n")[0] or f"{argv[0]} failed")
    finally:
        await shell.aclose()
