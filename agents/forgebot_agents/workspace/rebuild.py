"""Replaces a damaged cache's contents with a fresh clone, and keeps every object that still reads.

Workspaces borrow objects that the forge may no longer have, such as those of a deleted branch. Live
runs have the cache's folder mounted, so it is changed in place, and good files arrive before bad
ones go.
"""

import shutil
from pathlib import Path

from forgebot_agents.errors import CheckoutError
from forgebot_agents.workspace.git import Git

FRESH = "rebuilding"
"""The folder, within the cache, that the fresh clone is made in."""
_END = "end of the list"
# A pipeline, since the list of all objects may be too long to hold. Its status is only its last
# command's, so a line that can name no object is sent through to show that nothing broke off.
_ONLY_IN_OLD = f"""
export GIT_DIR={FRESH}
(GIT_OBJECT_DIRECTORY=objects git cat-file --batch-all-objects --batch-check='%(objectname)' &&
echo '{_END}') |
git cat-file --batch-check='%(objectname)' | sed -n 's/ missing$//p'
"""
_UNPACK_DAMAGED = f"""
export GIT_DIR={FRESH}
for pack in objects/pack/*.pack; do
    git verify-pack "$pack" || git unpack-objects -q -r <"$pack"
done
"""


async def salvage(git: Git, cache: Path) -> list[str]:
    """Copy to the fresh clone the objects that only the old cache has, and list the unreadable."""
    for name in ("info/commit-graph", "pack/multi-pack-index"):
        (cache / "objects" / name).unlink(missing_ok=True)
    # Git ignores the whole of a pack that was cut short, though its beginning can be read.
    await git.run_program("sh", "-c", _UNPACK_DAMAGED)
    only_in_old = await git.run_program("sh", "-c", _ONLY_IN_OLD)
    wanted = only_in_old.output.splitlines()
    if not wanted or wanted.pop() != _END:
        # Going on would delete objects that workspaces still borrow.
        raise CheckoutError(f"The old cache's objects could not be listed: {only_in_old.stderr}")
    old = git.with_variables(GIT_DIR=FRESH, GIT_OBJECT_DIRECTORY="objects")
    # A bad object can end this one early. `_copy` then finds the rest of them, only more slowly.
    listing = await old.try_run("cat-file", "--batch-check", given="\n".join(wanted))
    missing = {line.split()[0] for line in listing.output.splitlines() if line.endswith(" missing")}
    return [*missing, *await _copy(old, [each for each in wanted if each not in missing])]


async def _copy(old: Git, objects: list[str]) -> list[str]:
    """Pack objects into the fresh clone. One bad object fails a pack, so it is found by halving."""
    pack = ("pack-objects", "-q", "--no-reuse-object", f"{FRESH}/objects/pack/pack")
    if not objects or (result := await old.try_run(*pack, given="\n".join(objects))).ok:
        return []
    if "No space left" in result.stderr or "quota exceeded" in result.stderr:
        raise OSError(result.stderr)  # The objects are sound, and must not be given up.
    if len(objects) == 1:
        return objects
    half = len(objects) // 2
    return await _copy(old, objects[:half]) + await _copy(old, objects[half:])


def move_into_place(cache: Path) -> None:
    """Move the fresh clone's files over the cache's, and then delete the cache's others."""
    fresh = cache / FRESH
    new = {path.relative_to(fresh): path.is_dir() for path in fresh.rglob("*")}

    def order(name: Path) -> tuple[bool, bool, Path]:
        # Objects come before the refs that name them, and git finds a pack by its index.
        return name.parts[0] != "objects", name.suffix == ".idx", name

    for name in sorted(new, key=order):
        target = cache / name
        if target.exists() and target.is_dir() != new[name]:
            _delete(target)
        target.mkdir(exist_ok=True) if new[name] else (fresh / name).replace(target)
    for path in sorted(cache.rglob("*"), reverse=True):
        if path.relative_to(cache) not in new:
            _delete(path)


def _delete(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink()
