"""Measures the disk that holds the workspaces."""

import os
import shutil

from forgebot_agents.chores.locked_workspace import WorkspaceRef


def measure() -> dict[str, object]:
    """Return the disk's free bytes, device and mount point.

    The gateway can often watch that mount point itself, without asking again.
    """
    workspaces = WorkspaceRef("any", "any", sandbox=False).paths.workspace.parent.resolve()
    folders = [folder for folder in (workspaces, *workspaces.parents) if os.path.exists(folder)]
    top = next(folder for folder in folders if os.path.ismount(folder))
    return {"top": str(top), "device": top.stat().st_dev, "free": shutil.disk_usage(top).free}
