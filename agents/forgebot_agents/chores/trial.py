"""Makes a real checkout and a real commit for `forgebot doctor`, of a repository of its own."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import aclosing
from itertools import pairwise
from pathlib import Path

from msgspec import structs

from forgebot_agents import environment, sandbox
from forgebot_agents.chores.locked_workspace import LockedWorkspace, WorkspaceRef
from forgebot_agents.errors import CheckoutError
from forgebot_agents.shell import SH, Shell
from forgebot_agents.workspace import Workspace
from forgebot_agents.workspace.cache import Cache
from forgebot_agents.workspace.git import Git, git_environment

COMMIT_SECONDS = 60
_AUTHOR = (("user.name", "forgebot"), ("user.email", "doctor@forgebot.invalid"))


async def check_out(ref: WorkspaceRef, locked: LockedWorkspace) -> None:
    """Fill the cache and the workspace with the code that a run uses. Raises CheckoutError."""
    paths = ref.paths
    origin = str(paths.temporary / "origin")
    checkout = structs.replace(ref.checkout, remote=origin, default_branch="main", branch="trial")
    base = locked.env | {"PATH": f"{locked.env['PATH']}:{os.defpath}"}
    env = git_environment(environment.with_git_settings(base, _AUTHOR), paths.cache)
    workspace = Workspace(checkout, paths)
    await workspace.claim()
    async with (
        aclosing(Shell([SH], paths.cache, env)) as shell,
        locked.git(git_environment(base, paths.workspace)) as inside,
    ):
        outside = Git(sandbox.trusted_program("git", locked.env) or "git", shell)
        await outside("init", "--quiet", origin)
        await outside("-C", origin, "symbolic-ref", "HEAD", "refs/heads/main")
        await outside("-C", origin, "commit", "--quiet", "--allow-empty", "--message=First")
        cache = Cache(checkout, paths, outside, lambda _: None, lambda: asyncio.sleep(0))
        await (fetching := asyncio.create_task(cache.refresh()))
        await workspace.update(inside, fetching, cache.mend, has_lfs=False)


async def commit_trouble(locked: LockedWorkspace) -> str | None:
    """Commit as an agent would, with the account's own git settings, and say why that fails."""
    try:
        async with (
            asyncio.timeout(COMMIT_SECONDS),
            locked.git(environment.with_git_settings(locked.env, _AUTHOR)) as git,
        ):
            await git.run_program(SH, "-c", "echo trial >trial")
            await git("add", "--force", "trial")
            await git("commit", "--quiet", "--message=chore: try a commit")
    except CheckoutError as error:
        return str(error)
    except TimeoutError:
        return f"git commit had not ended after {COMMIT_SECONDS} s"
    return None


def closed_folder(root: Path) -> Path | None:
    """Find the first folder on the way to a run's files that this account may not use."""
    for folder, needed in _needs(root):
        if os.path.isdir(folder) and not os.access(folder, needed):
            return folder
    return None


def _needs(root: Path) -> Iterator[tuple[Path, int]]:
    everything, way = os.R_OK | os.W_OK | os.X_OK, [*reversed(root.parents), root]
    for parent, child in pairwise(way):
        yield parent, os.X_OK
        if not os.path.lexists(child):
            yield parent, everything
    for name in ("", "workspaces", "caches", "records", "locks", "tmp"):
        yield root / name, everything
