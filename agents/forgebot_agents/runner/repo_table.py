"""Finds out whether a repository's default branch has an `[environment]`, during the checkout.

The file comes from the host's cache, and the gateway checks it. A repository that has no table
costs nothing until its default branch moves, and then one git command beside the checkout's.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from forgebot_agents import wire
from forgebot_agents.workspace.git import LOCAL, Git

FILE = ".forgebot.toml"
NO_TABLE = "forgebot-no-environment"
"""A file in the cache, which holds the state of the refs at which there was no table."""
LOCK_FILES = (
    *("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "requirements.txt"),
    *("package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"),
    *("Cargo.lock", "go.sum", "Gemfile.lock", "composer.lock", "mix.lock", "gradle.lockfile"),
)


class Found(NamedTuple):
    """The gateway's verdict on the file, and the commit of the default branch that has it."""

    verdict: wire.Equip
    commit: str


class TableLookup:
    """Reads the default branch's file, and waits for the gateway's verdict on it."""

    def __init__(self, launch: wire.Launch, report: Callable[[wire.Event], None]) -> None:
        self._launch, self._report = launch, report
        self._verdicts: asyncio.Queue[wire.Equip] = asyncio.Queue()

    def answer(self, verdict: wire.Equip) -> None:
        self._verdicts.put_nowait(verdict)

    async def find(self, fetching: Awaitable[object], cache: Path, git: Git) -> Found | None:
        """Return the table or its mistake, once the cache is fetched. None if there is neither."""
        if not self._launch.build:
            return None
        await fetching
        ref = LOCAL + self._launch.checkout.default_branch
        refs, memo = _state_of(cache, ref), cache / NO_TABLE
        with suppress(OSError):
            if memo.read_bytes() == refs:
                return None
        with closing(git.shell):
            text = (await git.try_run("cat-file", "blob", f"{ref}:{FILE}")).output
            if "environment" in text:
                self._report(wire.Described(content=os.fsencode(text)[: wire.MAX_REPO_FILE + 1]))
                commit = (await git("rev-parse", "--verify", ref)).strip()
                verdict = await self._verdicts.get()
                if verdict.table or verdict.mistake:
                    return Found(verdict, commit)
        with suppress(OSError):
            memo.write_bytes(refs)
        return None

    def without_table(self, workspace: Path) -> str:
        """Tell an agent which lock files there are, where nothing says how to install them."""
        if self._launch.setup or not (self._launch.build and self._launch.shell):
            return ""
        found = [f"`{name}`" for name in LOCK_FILES if os.path.lexists(workspace / name)]
        lead = "No dependencies were installed for you. The lock files here: "
        return f"{lead}{', '.join(found)}." if found else ""


def _state_of(cache: Path, ref: str) -> bytes:
    """Describe the files that may hold a ref. Git replaces one whenever the ref moves."""
    state: list[object] = [ref]
    for name in (ref, "packed-refs", "reftable/tables.list"):
        with suppress(OSError):
            status = (cache / name).stat()
            state.append((name, status.st_ino, status.st_ctime_ns, status.st_size))
    return ascii(state).encode()
