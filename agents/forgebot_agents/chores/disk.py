"""The disk that holds the workspaces."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from forgebot_agents.chores.booth import Spot


def measure() -> dict[str, object]:
    """With its top folder, at which the gateway can often watch it without asking again."""
    workspaces = Spot("any", "any", sandbox=False).places.workspace.parent.resolve()
    folders = [folder for folder in (workspaces, *workspaces.parents) if folder.exists()]
    top = next(folder for folder in folders if folder.is_mount())
    return {"top": str(top), "device": top.stat().st_dev, "free": shutil.disk_usage(top).free}


def bytes_in(folder: Path) -> int:
    total, pending = 0, [str(folder)]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                total += entry.stat(follow_symlinks=False).st_blocks * 512
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return total
