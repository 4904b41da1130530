"""Takes what `setup` made out of a build's workspace, and puts a copy of it into a run's.

Both sides are the work of runs, so nothing here follows a link. Call these functions only while no
process of the sandbox is alive.
"""

import asyncio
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
Batches = dict[Path, list[Path]]
"""The paths to copy, by the folder that they go into."""
BATCH, MOST_COPIERS, DEEPEST_DIVISION = 40, 8, 3
_KEEPING = ("--no-dereference", "--preserve=mode,timestamps,links", "--reflink=auto")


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

    Several processes share the work, unless there are hard links. Those stay linked only within
    one call, and a package manager may have linked every file from its cache.
    """
    os.mkdir(target, 0o700)
    batches, opened = {target: list(sources)}, list[tuple[Path, Path]]()
    linked = ("-type", "f", "-links", "+1", "-print", "-quit")
    if not await _run("find", *map(str, batches[target]), *linked):
        batches, opened = _divide(batches)
    places = asyncio.Semaphore(min(len(os.sched_getaffinity(0)), MOST_COPIERS))

    async def copy_into(folder: Path, paths: list[Path]) -> None:
        async with places:
            await _run("cp", "-R", *_KEEPING, "--", *map(str, paths), str(folder))

    jobs = (
        copy_into(folder, paths[start : start + BATCH])
        for folder, paths in batches.items()
        for start in range(0, len(paths), BATCH)
    )
    # All must have ended before a failure lets the caller delete the copy.
    for error in filter(None, await asyncio.gather(*jobs, return_exceptions=True)):
        raise error
    for source, made in reversed(opened):
        shutil.copystat(source, made)


def _divide(batches: Batches) -> tuple[Batches, list[tuple[Path, Path]]]:
    """Open folders level by level until there is enough to share out, making each one's copy.

    Returns what is left to copy, and each opened folder with its copy.
    """
    opened = []
    for _ in range(DEEPEST_DIVISION):
        if sum(map(len, batches.values())) >= 2 * BATCH or len(batches) >= BATCH:
            break
        for folder, paths in list(batches.items()):
            for path in list(filter(run_files.is_folder, paths)):
                (made := folder / path.name).mkdir(0o700)
                paths.remove(path)
                batches[made] = list(path.iterdir())
                opened.append((path, made))
    return batches, opened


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


async def _run(*argv: str) -> bytes:
    """Run a program, and return the start of what it printed. Raises OSError if it fails."""
    shell, said = Shell([SH], Path("/"), {"PATH": os.defpath, "LC_ALL": "C"}), bytearray()
    try:
        if await shell.run(argv, lambda data: said.extend(data[: 1000 - len(said)])):
            raise OSError(said.decode(errors="replace").partition("\n")[0] or f"{argv[0]} failed")
    finally:
        await shell.aclose()
    return bytes(said)
