"""A workspace's lock and sandbox, taken without a run."""

import fcntl
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager
from pathlib import Path

from msgspec import Struct

from forgebot_agents import environment, places, sandbox
from forgebot_agents.errors import CheckoutError
from forgebot_agents.profiles import Profile
from forgebot_agents.shell import SH, Shell
from forgebot_agents.wire import Checkout, Launch
from forgebot_agents.workspace.git import Git, own_environment


class Spot(Struct, frozen=True):
    """As a run's `Launch` would name it."""

    workspace: str
    cache: str
    sandbox: bool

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
    def places(self) -> places.Places:
        return places.Places(Path.home(), self.checkout)


@contextmanager
def if_free(lock: Path) -> Iterator[bool]:
    """Whether the lock could be had at once. Its file stays, since another may have it open."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            is_free = False
        else:
            is_free = True
        yield is_free


class Booth:
    """The caller holds the workspace's lock, and removes `places.temporary` afterwards."""

    def __init__(
        self, spot: Spot, hidden: Sequence[str], agents: Mapping[str, Profile] | None = None
    ) -> None:
        self._places = where = spot.places
        self.env = environment.basics(os.environ, Path.home())
        if not (git := sandbox.trusted_program("git", self.env)):
            raise CheckoutError("`git` is not on the agent account's PATH.")
        self._git = git
        for folder in (where.cache, where.scratch):
            folder.mkdir(parents=True, exist_ok=True)
        launch = Launch(
            session="",
            thread="",
            location="",
            gateway="",
            runner_token="",
            agent_token="",
            checkout=spot.checkout,
            agents=dict(agents or {}),
            sandbox=spot.sandbox,
            hidden=tuple(hidden),
        )
        self.sandbox = sandbox.Sandbox(launch, where, self.env, git)

    @asynccontextmanager
    async def git(self, env: Mapping[str, str] | None = None) -> AsyncIterator[Git]:
        """Its `other` runs any program. Without `env`, in git's own environment."""
        folder = self._places.workspace
        env = env or own_environment(self.env, folder)
        async with aclosing(Shell(self.sandbox.confine([SH], env), folder, env)) as shell:
            yield Git(self._git, shell)
