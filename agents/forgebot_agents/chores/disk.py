"""Measures the disk that holds the workspaces."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from forgebot_agents.chores.locked_workspace import WorkspaceRef


def measure() -> dict[str, object]:
    """Return the disk's free bytes, device and mount point.

    The gateway can often watch that mount point itself, without asking again.
    """
    workspaces = WorkspaceRef("any", "any", sandbox=False).paths.workspace.parent.resolve()
    folders = [folder for folder in (workspaces, *workspaces.parents) if folder.exists()]
    top = next(folder for folder in folders if folder.is_mount())
    return {"top": str(top), "device": top.stat().st_dev, "free": shutil.disk_usage(top).free}


def bytes_in(folder: Path) -> int:
    """Return the disk space that a folder's contents take, without following links."""
    total, pending = 0, [str(folder)]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                total += entry.stat(follow_symlinks=False).st_blocks * 512
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return total
