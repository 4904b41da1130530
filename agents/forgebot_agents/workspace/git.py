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
MAX_OUTPUT_BYTES = 64 * 1024 * 1024
MAX_COMPLAINT_BYTES = 65536
SETTINGS = (
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("gc.autoDetach", "false"),
    ("submodule.recurse", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "600"),
)


def own_environment(env: Mapping[str, str], repository: Path) -> dict[str, str]:
    """Leave out the account's git configuration, which any run can write."""
    return with_git_settings(env, SETTINGS) | {
        "GIT_CONFIG_GLOBAL": "/dev/null",
        "GIT_CEILING_DIRECTORIES": str(repository.parent),
        "GIT_LFS_SKIP_SMUDGE": "1",
        "LC_ALL": "C",
    }


class Result(NamedTuple):
    ok: bool
    output: str
    complaint: str


class Git:
    def __init__(self, program: str, shell: Shell) -> None:
        self._program = program
        self.shell = shell

    async def __call__(self, *arguments: str) -> str:
        result = await self.attempt(*arguments)
        if not result.ok:
            verb = next(word for word in arguments if not word.startswith("-") and "=" not in word)
            raise CheckoutError(f"git {verb} failed: {result.complaint}")
        return result.output

    async def attempt(self, *arguments: str) -> Result:
        return await self.other(self._program, *arguments)

    async def other(self, *argv: str) -> Result:
        """Run another program in the same place."""
        output, complaint = bytearray(), bytearray()
        status = await self.shell.run(
            argv,
            lambda data: output.extend(data[: MAX_OUTPUT_BYTES - len(output)]),
            lambda data: complaint.extend(data[: MAX_COMPLAINT_BYTES - len(complaint)]),
        )
        if len(output) == MAX_OUTPUT_BYTES:
            return Result(False, "", f"it printed more than {MAX_OUTPUT_BYTES >> 20} MiB")
        return Result(
            status == 0, os.fsdecode(bytes(output)), os.fsdecode(bytes(complaint)).strip()
        )

    async def tips(self, *refs: str) -> dict[str, str]:
        """The commit of each of these refs that exists."""
        listing = await self("for-each-ref", "--format=%(refname) %(objectname)", *refs)
        return dict(line.split(" ") for line in listing.split("\n") if line)

    async def count(self, tip: str, *, beyond: str | None) -> int:
        if tip == beyond:
            return 0
        return int(
            await self("rev-list", "--count", tip, *([f"^{beyond}"] if beyond else []), "--")
        )
