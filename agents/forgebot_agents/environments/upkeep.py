"""Shows and removes a repository's builds, for the operator and for retention."""

from contextlib import suppress

from forgebot_agents import storage
from forgebot_agents.chores.locked_workspace import WorkspaceRef, if_free
from forgebot_agents.environments.builder import workspace_name
from forgebot_agents.environments.store import LOG, Store

SHOWN = ("commit", "at", "seconds", "error", "hosts", "size")


def look(cache: str, *, drop: bool) -> dict[str, object]:
    """List the builds with their logs, and say whether one is being made or could not be dropped.

    With `drop`, the list has what there was before.
    """
    paths = WorkspaceRef(workspace_name(cache), cache, sandbox=True).paths
    store, builds = Store(paths), []
    for build in store.builds():
        with suppress(OSError):
            log = (store.folder / build.name / LOG).read_text("utf-8", errors="replace")
            shown = {name: getattr(build, name) for name in SHOWN}
            builds.append(shown | {"log": log})
    with if_free(store.lock) as is_free:
        if is_free and drop and (is_free := store.remove_all(but=set())):
            # The others are what a build that was killed leaves.
            for folder in (store.folder, paths.workspace, paths.temporary, paths.homes):
                storage.remove(folder)
            paths.record.unlink(missing_ok=True)
    return {"builds": builds, "is_busy": not is_free}
