"""A repository's bare mirror, from which its workspaces borrow objects.

It is fetched outside the sandbox and is read-only inside, so nothing in it comes from an agent.
"""

import asyncio
import os
import re
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from forgebot_agents import storage
from forgebot_agents.errors import CheckoutError, CheckoutStalled
from forgebot_agents.wire import Checkout
from forgebot_agents.workspace.git import Git, Result

COMPLETE = "forgebot-complete"
RETRY_SECONDS = (0.5, 1, 2, 4)
TRANSIENT = re.compile(
    r"(Failed to|Couldn't|Could not) (connect|resolve)|Connection re|Empty reply|early EOF"
    r"|RPC failed|transfer closed|returned error: (429|5\d\d)|\.lock': File exists"
)
REMOTE = re.compile(r"unable to access|remote: |RPC failed|Authentication failed|early EOF")
"""Failures that say nothing about the mirror."""
SILENT = "Operation too slow"
MOST_ASKED_FOR = 20


def _packs_are_whole(cache: Path) -> bool:
    """Tell whether each pack ends in the checksum that its index names.

    Git only skips one that was cut short. A fetch and a checkout then work, but history is missing.
    """

    def end_of(path: Path, size: int) -> bytes:
        with path.open("rb") as file:
            file.seek(-size, os.SEEK_END)
            return file.read()

    try:
        # An index ends in two checksums, of 20 or 32 bytes each. The first is the pack's.
        indexes = cache.glob("objects/pack/pack-*.idx")
        return all(end_of(each.with_suffix(".pack"), 20) in end_of(each, 64) for each in indexes)
    except OSError:
        return False


class Cache:
    """Clones or fetches a repository's mirror, under a lock that all its runs share."""

    def __init__(
        self,
        checkout: Checkout,
        paths: storage.WorkspacePaths,
        git: Git,
        say: Callable[[str], None],
        gateway_present: Callable[[], Awaitable[object]],
    ) -> None:
        self._checkout, self._git, self._say = checkout, git, say
        self._folder, self._lock = paths.cache, paths.cache_lock
        self._gateway_present = gateway_present
        self._patience = max(1, round(checkout.patience_seconds))

    async def refresh(self) -> str | None:
        """Update the mirror, and return the commit to follow if there is a `source_ref`."""
        if not self._checkout.has_repository:
            return None
        async with self._locked():
            if (self._folder / COMPLETE).exists() and _packs_are_whole(self._folder):
                try:
                    await self._with_retries(self._fetch)
                except CheckoutError as error:
                    is_remote = isinstance(error, CheckoutStalled) or REMOTE.search(str(error))
                    if is_remote or not await self._is_damaged():
                        raise
                    await self._make()
            else:
                await self._make()
            default = f"refs/heads/{self._checkout.default_branch}"
            if (self._folder / "HEAD").read_bytes() != f"ref: {default}\n".encode():
                await self._git("symbolic-ref", "HEAD", default)
            return await self._source()

    async def mend(self) -> None:
        """Rebuild the mirror if it is damaged. That takes reading all of it, to find out."""
        async with self._locked():
            if await self._is_damaged():
                await self._make()

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[None]:
        waiting = partial(self._say, "Waiting for another run's fetch")
        try:
            async with asyncio.timeout(self._patience):
                held = await storage.lock(self._lock, waiting)
        except TimeoutError:
            raise CheckoutStalled(
                f"Another run's fetch had not ended after {self._patience} s."
            ) from None
        try:
            yield
        finally:
            self._git.shell.close()
            os.close(held)

    async def _is_damaged(self) -> bool:
        self._say("Checking the repository's cache")
        return not (await self._git.try_run("fsck", "--no-dangling", "--no-progress")).ok

    async def _make(self) -> None:
        """Clone the repository. What is left of an earlier mirror may be borrowed, and is kept."""
        (self._folder / COMPLETE).unlink(missing_ok=True)
        if (self._folder / "objects").is_dir():
            self._say("The repository's cache is damaged or half made. Cloning it again")
            await self._rebuild()
        else:
            self._say("Cloning the repository, for the first time on this host")
            await self._with_retries(partial(self._clone, self._folder))
        (self._folder / COMPLETE).touch()
        if self._checkout.source_ref or self._checkout.ended:
            await self._with_retries(self._fetch)

    async def _rebuild(self) -> None:
        from forgebot_agents.workspace import rebuild

        fresh = self._folder / rebuild.FRESH
        try:
            await self._with_retries(partial(self._clone, fresh))
            lost = await rebuild.salvage(self._git, self._folder)
            for name in lost[:MOST_ASKED_FOR]:  # A forge keeps objects for a while after their ref.
                await self._fetch_from_origin(name, git_dir=fresh)
            rebuild.move_into_place(self._folder)
        finally:
            self._git.shell.close()
            shutil.rmtree(fresh, ignore_errors=True)

    async def _with_retries(self, transfer: Callable[[], Awaitable[Result]]) -> None:
        pauses = iter(RETRY_SECONDS)
        while not (result := await transfer()).ok:
            if not TRANSIENT.search(result.stderr) or not (pause := next(pauses, None)):
                raise CheckoutError(f"The repository could not be fetched: {result.stderr}")
            self._say(f"The fetch failed, and will be tried again: {result.stderr}")
            # We hold the cache's lock, so these were left by a git that was killed.
            for stale in self._folder.rglob("*.lock"):
                stale.unlink()
            await asyncio.sleep(pause)
            await self._gateway_present()

    async def _clone(self, folder: Path) -> Result:
        # The folder itself stays, since sandboxes have it mounted.
        await self._git.run_program("find", str(folder), "-mindepth", "1", "-delete")
        # Workspaces may borrow objects that no ref of the cache reaches any more.
        options = ("--quiet", "--bare", "--template=", "--config=gc.pruneExpire=never")
        return await self._transfer("clone", *options, "--", self._checkout.remote, str(folder))

    async def _fetch(self) -> Result:
        refs = ["refs/heads/*", "refs/tags/*"]
        if source := self._checkout.source_ref:
            refs.append(source)
        # As patterns, since a forge may have dropped these refs, and that is no error.
        refs += [f"{pull.ref}*" for pull in self._checkout.ended if pull.ref != source]
        return await self._fetch_from_origin(*(f"+{ref}:{ref}" for ref in refs))

    async def _fetch_from_origin(self, *wanted: str, git_dir: Path | None = None) -> Result:
        options = ("--quiet", "--prune", "--no-tags", "--no-write-fetch-head")
        fetch = (f"--git-dir={git_dir}", "fetch") if git_dir else ("fetch",)
        return await self._transfer(*fetch, *options, "--", self._checkout.remote, *wanted)

    async def _transfer(self, *arguments: str) -> Result:
        """Run a git command that asks the forge. Raises CheckoutStalled if nothing arrives."""
        result = await self._git.try_run("-c", f"http.lowSpeedTime={self._patience}", *arguments)
        if not result.ok and SILENT in result.stderr:
            raise CheckoutStalled(f"The forge sent nothing for {self._patience} s.")
        return result

    async def _source(self) -> str | None:
        """Return the commit of `source_ref` that the request was made at."""
        source, commit = self._checkout.source_ref, self._checkout.commit
        if not source:
            return None
        verify = ("rev-parse", "--verify", "--end-of-options", f"{commit or source}^{{commit}}")
        if commit and not (await self._git.try_run(*verify)).ok:
            # A force-push has taken it off the ref, but the forge may still have it.
            await self._fetch_from_origin(commit)
        if not (found := await self._git.try_run(*verify)).ok:
            raise CheckoutError(
                f"The request was made at commit {commit}, which {source} no longer has. "
                "Look at what was pushed since, and ask again."
            )
        return found.output.strip()
