"""Programs from conda-forge, installed once into a folder of our own."""

import asyncio
import fcntl
from collections.abc import Sequence
from pathlib import Path

from forgebot.errors import ForgebotError

GITEA = "gitea=1.25.5"
BUBBLEWRAP = "bubblewrap"
_RECORD = ".installed"


def are_installed(packages: Sequence[str], prefix: Path) -> bool:
    record = prefix / _RECORD
    return record.exists() and record.read_text(encoding="utf-8").split() == list(packages)


def install(packages: Sequence[str], prefix: Path) -> Path:
    """Install the packages unless they are there, and return the folder of their programs."""
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / _RECORD).open("a+", encoding="utf-8") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        if not are_installed(packages, prefix):
            asyncio.run(_download(packages, prefix))
            record.truncate(0)
            record.write("\n".join(packages))
    return prefix / "bin"


async def _download(packages: Sequence[str], prefix: Path) -> None:
    import rattler  # Only the `demo` extra has it.

    try:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=False)
    except Exception as error:  # Its exceptions have no base of their own.
        raise ForgebotError(f"the download from conda-forge failed: {error}") from None
