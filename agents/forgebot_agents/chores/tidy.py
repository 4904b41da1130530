"""Removes workspaces that hold nothing but what the forge has too."""

import asyncio
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from forgebot_agents import places
from forgebot_agents.chores.booth import Booth, Spot, if_free
from forgebot_agents.chores.disk import bytes_in
from forgebot_agents.errors import PreparationError
from forgebot_agents.workspace import plan, record, status, trusted
from forgebot_agents.workspace.cache import COMPLETE
from forgebot_agents.workspace.git import GITLINK, Git

LOOK_SECONDS = 120
# The runner's own refs hold what it fetched, and the cache's refs are the forge's.
_PUBLISHED = ("--remotes", "--glob=refs/forgebot/*", "--alternate-refs")


class Tidy(Struct, tag="tidy"):
    spots: list[Spot]
    hidden: list[str]
    apply: bool


async def tidy(request: Tidy) -> list[dict[str, object]]:
    verdicts = [await _consider(spot, request) for spot in request.spots]
    for spot in {spot.cache: spot for spot in request.spots}.values() if request.apply else ():
        _empty_cache_if_unused(spot.places)
    return verdicts


async def _consider(spot: Spot, request: Tidy) -> dict[str, object]:
    where, size, reason = spot.places, 0, None
    with if_free(where.workspace_lock) as is_free:
        try:
            if not is_free:
                reason = "a session is using it"
            elif where.workspace.exists():
                size = bytes_in(where.workspace)
                reason = await _reason_to_keep(spot, request.hidden)
            if request.apply and not reason:
                _remove(where)
        except OSError as error:
            reason = f"it could not be removed: {error}"
    return {"path": str(where.workspace), "size": size, "kept_because": reason}


async def _reason_to_keep(spot: Spot, hidden: list[str]) -> str | None:
    where = spot.places
    if (known := record.load(where.record)) and not known.complete:
        return None
    try:
        # An agent may have put filters into `.git`, so git runs only where the agent ran.
        async with asyncio.timeout(LOOK_SECONDS), Booth(spot, hidden).git() as git:
            return await _work_in(git, where.workspace)
    except (PreparationError, OSError) as error:
        return f"its state could not be read: {str(error) or 'git took too long'}"
    finally:
        places.remove(where.temporary)


async def _work_in(git: Git, folder: Path) -> str | None:
    now = await status.read(git, folder)
    if now.operation:
        return f"a {now.operation} is in progress"
    if touched := (*now.changed, *now.untracked):
        return f"it has uncommitted work: {status.listed(touched)}"
    if (await git.other("test", "-e", trusted.EDITS)).ok:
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
    """A push takes along only the id of a submodule's commit, and `status` may ignore its files."""
    entries = (await git("-C", str(parent), "ls-files", "--stage", "-z")).split("\0")
    for path in (parent / each.partition("\t")[2] for each in entries if each.startswith(GITLINK)):
        if not (await git.other("test", "-e", f"./{path}/.git")).ok:
            continue
        edits = await git("-C", str(path), "status", "--porcelain", "-unormal")
        own = ("rev-list", "-1", "--all", "--not", "--remotes", "--tags", "--")
        if edits or await git("-C", str(path), *own):
            return path
        if found := await _submodule_with_work(git, path):
            return found
    return None


def _remove(where: places.Places) -> None:
    if where.workspace.exists():
        # If this is cut short, what is left then counts as nobody's work.
        record.Record(generation=0).save(where.record)
        places.remove(where.workspace)
    places.remove(where.temporary)
    where.record.unlink(missing_ok=True)


def _empty_cache_if_unused(where: places.Places) -> None:
    """All or nothing: a clone may borrow any object. The folder may be mounted, so it stays."""
    with suppress(OSError), if_free(where.cache_lock) as is_free:
        # Locks first: a run that has fetched holds its lock until long after it has cloned.
        if is_free and not _has_live_runs(where) and not _has_borrowers(where):
            (where.cache / COMPLETE).unlink(missing_ok=True)
            for entry in where.cache.iterdir():
                places.remove(entry) if entry.is_dir() else entry.unlink()


def _has_live_runs(where: places.Places) -> bool:
    for lock in where.workspace_lock.parent.glob("workspace-*"):
        with if_free(lock) as is_free:
            if not is_free:
                return True
    return False


def _has_borrowers(where: places.Places) -> bool:
    lists = where.workspace.parent.glob("*/.git/objects/info/alternates")
    return any(path.is_file() and bytes(where.cache) in path.read_bytes() for path in lists)
