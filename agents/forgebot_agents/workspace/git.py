"""Runs git for the runner, in the cache or in a workspace."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from forgebot_agents.environment import with_git_settings
from forgebot_agents.errors import CheckoutError
from forgebot_agents.shell import Shell

GITLINK = "160000"
"""The mode of a submodule."""
LOCAL, ORIGIN, TAGS = "refs/heads/", "refs/remotes/origin/", "refs/tags/"
SOURCE = "refs/forgebot/source"
"""The commit of the checkout's `source_ref`."""
MAX_OUTPUT_BYTES = 64 * 1024 * 1024
MAX_STDERR_BYTES = 65536
SETTINGS = (
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("gc.autoDetach", "false"),
    ("submodule.recurse", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "60"),
)


def git_environment(env: Mapping[str, str], repository: Path) -> dict[str, str]:
    """Return the environment for the runner's own git commands.

    It leaves out hooks and the account's git configuration, which any run can write.
    """
    return with_git_settings(env, SETTINGS) | {
        "GIT_CONFIG_GLOBAL": "/dev/null",
        "GIT_CEILING_DIRECTORIES": str(repository.parent),
        "GIT_LFS_SKIP_SMUDGE": "1",
        "LC_ALL": "C",
    }


class Result(NamedTuple):
    """The outcome of a command: whether it exited with 0, and what it printed."""

    ok: bool
    output: str
    stderr: str


class Git:
    """Runs git in one repository. Calling it returns the output, or raises CheckoutError."""

    def __init__(
        self, program: str, shell: Shell, prefix: tuple[str, ...] = (), folder: str = ""
    ) -> None:
        self._program, self._prefix, self._folder = program, prefix, folder
        self.shell = shell

    def with_variables(self, **variables: str) -> "Git":
        """Return a `Git` in the same shell whose commands also get these variables."""
        prefix = ("env", *map("=".join, variables.items()))
        return Git(self._program, self.shell, prefix, self._folder)

    def within(self, folder: str) -> "Git":
        """Return a `Git` in the same shell whose git commands run in another folder."""
        return Git(self._program, self.shell, self._prefix, folder)

    async def __call__(self, *arguments: str) -> str:
        result = await self.try_run(*arguments)
        if not result.ok:
            verb = next(word for word in arguments if not word.startswith("-") and "=" not in word)
            raise CheckoutError(f"git {verb} failed: {result.stderr}")
        return result.output

    async def try_run(self, *arguments: str, given: str = "") -> Result:
        """Run git and return the result, even if it failed. `given` is its input."""
        where = ("-C", self._folder) if self._folder else ()
        return await self.run_program(*self._prefix, self._program, *where, *arguments, given=given)

    async def run_program(self, *argv: str, given: str = "") -> Result:
        """Run any program in the same folder and sandbox."""
        output, stderr = bytearray(), bytearray()
        status = await self.shell.run(
            argv,
            lambda data: output.extend(data[: MAX_OUTPUT_BYTES - len(output)]),
            lambda data: stderr.extend(data[: MAX_STDERR_BYTES - len(stderr)]),
            given=given,
        )
        if len(output) == MAX_OUTPUT_BYTES:
            return Result(False, "", f"it printed more than {MAX_OUTPUT_BYTES >> 20} MiB")
        return Result(status == 0, os.fsdecode(bytes(output)), os.fsdecode(bytes(stderr)).strip())

    async def tips(self, *refs: str) -> dict[str, str]:
        """Return the commit of each of these refs that exists."""
        listing = await self("for-each-ref", "--format=%(refname) %(objectname)", *refs)
        return dict(line.split(" ") for line in listing.split("\n") if line)

    async def contains(self, tip: str, ancestor: str) -> bool:
        """Tell whether a commit is in the history of `tip`. One that git lacks is not."""
        return (await self.try_run("merge-base", "--is-ancestor", ancestor, tip)).ok

    async def fork_point(self, tip: str, *others: str) -> str | None:
        """Return the newest commit that `tip` shares with any of the others, if there is one."""
        return (await self.try_run("merge-base", tip, *others)).output.strip() or None

    async def count(self, tip: str, *, beyond: str | None) -> int:
        """Count the commits that `tip` has and `beyond` lacks."""
        if tip == beyond:
            return 0
        left_out = [f"^{beyond}"] if beyond else []
        return int(await self("rev-list", "--count", tip, *left_out, "--"))
