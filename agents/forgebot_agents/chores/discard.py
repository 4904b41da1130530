"""Deletes a workspace after `/reset`. It writes nothing first, so it works on a full disk."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from forgebot_agents import storage
from forgebot_agents.chores import disk
from forgebot_agents.chores.locked_workspace import WorkspaceRef, if_free
from forgebot_agents.workspace import record


class Discard(Struct, tag="discard"):
    """A request to delete a workspace, unless it has been made since the reset."""

    spot: WorkspaceRef


def discard(request: Discard) -> dict[str, object]:
    """Delete the workspace, and report whether a session is in the way and how full the disk is."""
    ref, is_busy, trouble = request.spot, False, ""
    paths = storage.WorkspacePaths(Path.home(), replace(ref.checkout, generation=ref.generation))

    def is_old() -> bool:
        known = record.load(paths.record)
        return paths.workspace.exists() and not (known and known.generation >= ref.generation)

    try:
        if is_old():
            with if_free(paths.workspace_lock) as is_free:
                is_busy = not is_free
                if is_free and is_old():
                    # The record goes last: until then it tells a run that the rest is outdated.
                    storage.remove(paths.temporary)
                    storage.remove(paths.workspace)
                    with suppress(FileNotFoundError):
                        paths.record.unlink()
                    if paths.homes.exists():
                        paths.remove_old_homes()
    except OSError as error:
        trouble = str(error)
    return {"is_busy": is_busy, "trouble": trouble, "disk": disk.measure()}
