"""Gives maintenance a workspace's lock and sandbox, outside any run."""

import fcntl
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager
from pathlib import Path

from msgspec import Struct

from forgebot_agents import environment, sandbox, storage
from forgebot_agents.errors import CheckoutError
from forgebot_agents.profiles import Profile
from forgebot_agents.sandbox.own_home import OwnHome
from forgebot_agents.shell import SH, Shell
from forgebot_agents.wire import Checkout, Launch
from forgebot_agents.workspace.git import Git, git_environment


class WorkspaceRef(Struct, frozen=True):
    """Identifies a workspace and its cache by the names that a run's `Launch` would use."""

    workspace: str
    cache: str
    sandbox: bool
    generation: int = 0
    """The thread's. A workspace of an older one was given up with `/reset`."""

    @property
    def checkout(self) -> Checkout:
        return Checkout(
            workspace=self.workspace,
            cache=self.cache,
            remote="",
            default_branch="",
            branch="",
            author_name="",
            author_email="",
        )

    @property
    def paths(self) -> storage.WorkspacePaths:
        return storage.WorkspacePaths(Path.home(), self.checkout)


@contextmanager
def if_free(lock: Path) -> Iterator[bool]:
    """Take a lock if nobody holds it, and yield whether it was taken.

    The lock's file stays afterwards, since another process may have it open.
    """
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            is_free = False
        else:
            is_free = True
        yield is_free


class LockedWorkspace:
    """Runs commands in a workspace's sandbox.

    The caller holds the workspace's lock, and removes `paths.temporary` afterwards.
    """

    def __init__(
        self, ref: WorkspaceRef, hidden: Sequence[str], agents: Mapping[str, Profile] | None = None
    ) -> None:
        self._paths = paths = ref.paths
        self.env = environment.from_account(os.environ, Path.home())
        if not (git := sandbox.trusted_program("git", self.env)):
            raise CheckoutError("`git` is not on the agent account's PATH.")
        self._git = git
        for folder in (paths.cache, paths.scratch):
            folder.mkdir(parents=True, exist_ok=True)
        # What a sealed run left in `.git` must not run with more rights than that run had.
        is_sealed = paths.homes.exists()
        launch = Launch(
            session="",
            thread="",
            location="",
            gateway="",
            runner_token="",
            agent_token="",
            checkout=ref.checkout,
            agents=dict(agents or {}),
            sandbox=ref.sandbox or is_sealed,
            sealed=is_sealed,
            read_only=is_sealed,  # For a throwaway home.
            hidden=tuple(hidden),
        )
        rules = OwnHome(launch, paths, self.env, git).rules if is_sealed else ()
        self.sandbox = sandbox.Sandbox(launch, paths, self.env, git, rules)

    @asynccontextmanager
    async def git(self, env: Mapping[str, str] | None = None) -> AsyncIterator[Git]:
        """Yield a `Git` that runs in the sandbox, with `env` or the runner's git environment."""
        folder = self._paths.workspace
        env = env or git_environment(self.env, self.sandbox.workspace)
        async with aclosing(Shell(self.sandbox.confine([SH], env), folder, env)) as shell:
            yield Git(self._git, shell)
