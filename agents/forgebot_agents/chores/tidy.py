"""Removes workspaces that hold no work that the forge lacks."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from forgebot_agents import storage
from forgebot_agents.chores.locked_workspace import LockedWorkspace, WorkspaceRef, if_free
from forgebot_agents.errors import PreparationError
from forgebot_agents.sandbox import run_files
from forgebot_agents.workspace import plan, record, status, trusted
from forgebot_agents.workspace.cache import COMPLETE
from forgebot_agents.workspace.git import GITLINK, Git

LOOK_SECONDS = 120
MAX_ALTERNATES_BYTES = 1024 * 1024
THROWAWAY = "-apart"
"""Ends the name of a workspace that only a killed run leaves behind."""
# The runner's own refs hold what it fetched, and the cache's refs are the forge's.
_PUBLISHED = ("--remotes", "--glob=refs/forgebot/*", "--alternate-refs")


class Tidy(Struct, tag="tidy"):
    """A request to remove these workspaces where that is safe. Without `apply` it only reports."""

    spots: list[WorkspaceRef]
    hidden: list[str]
    apply: bool


class Listing(Struct, tag="list"):
    """A request for every workspace that the host has, whether or not a thread owns it."""


def listing() -> list[dict[str, object]]:
    """Return each workspace's name, when it was last changed, and its cache if that is known.

    Measuring is slow, so only one that has no record gets a size.
    """
    found: list[dict[str, object]] = []
    for folder in sorted(WorkspaceRef("any", "any", False).paths.workspace.parent.glob("*/")):
        paths = WorkspaceRef(folder.name, "any", False).paths
        with suppress(OSError):  # It has just gone.
            files = filter(os.path.exists, (paths.record, folder / ".git/index"))
            used_at = max(path.stat().st_mtime for path in (folder, *files))
            # Never from its `.git`, in which an agent could name another repository's cache.
            cache = known.cache if (known := record.load(paths.record)) else ""
            size = 0 if cache or known else storage.bytes_in(folder, paths.homes)
            where = {"name": folder.name, "path": str(folder), "cache": cache}
            found.append({**where, "used_at": used_at, "size": size})
    return found


async def tidy(request: Tidy) -> list[dict[str, object]]:
    """Return each workspace's size and any reason to keep it, removing the others if asked."""
    verdicts = [await _consider(ref, request) for ref in request.spots]
    for ref in {ref.cache: ref for ref in request.spots}.values() if request.apply else ():
        _empty_cache_if_unused(ref.paths)
    return verdicts


async def _consider(ref: WorkspaceRef, request: Tidy) -> dict[str, object]:
    paths, size, reason = ref.paths, 0, None
    with if_free(paths.workspace_lock) as is_free:
        try:
            if not is_free:
                reason = "a session is using it"
            elif paths.workspace.exists():
                size = storage.bytes_in(paths.workspace, paths.homes)
                reason = await _reason_to_keep(ref, request.hidden)
            if request.apply and not reason:
                _remove(paths)
        except OSError as error:
            reason = f"it could not be removed: {error}"
    return {"path": str(paths.workspace), "size": size, "kept_because": reason}


async def _reason_to_keep(ref: WorkspaceRef, hidden: list[str]) -> str | None:
    paths = ref.paths
    known = record.load(paths.record)
    if known and (not known.complete or known.generation < ref.generation):
        return None
    if ref.workspace.endswith(THROWAWAY):
        return None
    try:
        # An agent may have put filters into `.git`, so git runs only where the agent ran.
        async with asyncio.timeout(LOOK_SECONDS), LockedWorkspace(ref, hidden).git() as git:
            return await _work_in(git, paths.workspace)
    except (PreparationError, OSError) as error:
        return f"its state could not be read: {str(error) or 'git took too long'}"
    finally:
        storage.remove(paths.temporary)


async def _work_in(git: Git, folder: Path) -> str | None:
    """Describe work that exists only in this workspace, or return None."""
    now = await status.read(git, folder)
    if now.operation:
        return f"a {now.operation} is in progress"
    if touched := (*now.changed, *now.untracked):
        return f"it has uncommitted work: {status.listed(touched)}"
    if (await git.run_program("test", "-e", trusted.EDITS)).ok:
        return f"it has uncommitted work in {trusted.EDITS}"
    if await git.tips("refs/stash"):
        return "it has a stash"
    if unpushed := int(await git("rev-list", "--count", "--all", "--not", *_PUBLISHED, "--")):
        return f"it has work that was not pushed: {plan.commits(unpushed)}"
    trees = (await git("worktree", "list", "--porcelain")).strip().split("\n\n")[1:]
    if any("\nprunable" not in tree for tree in trees):
        return "it has another worktree, which may hold work"
    if path := await _submodule_with_work(git, Path()):
        return f"its submodule {status.listed([str(path)])} has work that was not pushed"
    return None


async def _submodule_with_work(git: Git, parent: Path) -> Path | None:
    """Find a submodule with uncommitted or unpushed work.

    A push takes along only the id of a submodule's commit, and `status` may ignore its files.
    """
    entries = (await git("-C", str(parent), "ls-files", "--stage", "-z")).split("\0")
    for path in (parent / each.partition("\t")[2] for each in entries if each.startswith(GITLINK)):
        if not (await git.run_program("test", "-e", f"./{path}/.git")).ok:
            continue
        edits = await git("-C", str(path), "status", "--porcelain", "-unormal")
        own = ("rev-list", "-1", "--all", "--not", "--remotes", "--tags", "--")
        if edits or await git("-C", str(path), *own):
            return path
        if found := await _submodule_with_work(git, path):
            return found
    return None


def _remove(paths: storage.WorkspacePaths) -> None:
    if paths.workspace.exists():
        # If this is cut short, what is left then counts as nobody's work.
        with suppress(OSError):  # A full disk must not stop what makes room.
            record.Record(generation=0).save(paths.record)
        storage.remove(paths.workspace)
    storage.remove(paths.temporary)
    if not paths.workspace.name.endswith(THROWAWAY):
        storage.remove(paths.conversations)
        storage.remove(paths.homes)
    paths.record.unlink(missing_ok=True)


def _empty_cache_if_unused(paths: storage.WorkspacePaths) -> None:
    """Empty a repository's object cache if no run or workspace uses it.

    It is all or nothing, since a clone may borrow any object. The folder may be mounted, so it
    stays.
    """
    with suppress(OSError), if_free(paths.cache_lock) as is_free:
        # Locks first: a run that has fetched holds its lock until long after it has cloned.
        if is_free and not _has_live_runs(paths) and not _has_borrowers(paths):
            (paths.cache / COMPLETE).unlink(missing_ok=True)
            for entry in paths.cache.iterdir():
                storage.remove(entry) if entry.is_dir() else entry.unlink()


def _has_live_runs(paths: storage.WorkspacePaths) -> bool:
    for lock in paths.workspace_lock.parent.glob("workspace-*"):
        with if_free(lock) as is_free:
            if not is_free:
                return True
    return False


def _has_borrowers(paths: storage.WorkspacePaths) -> bool:
    lists = paths.workspace.parent.glob("*/.git/objects/info/alternates")
    for path in lists:
        *folders, name = path.relative_to(paths.workspace.parent).parts
        # A run wrote these. One that cannot be read raises, and the cache then stays.
        with (
            run_files.entered(paths.workspace.parent.resolve(), folders) as folder,
            run_files.reading(folder / name) as file,
        ):
            if bytes(paths.cache) in file.read(MAX_ALTERNATES_BYTES):
                return True
    return False
