"""A repository's bare mirror, from which its workspaces borrow objects.

It is fetched outside the sandbox and is read-only inside, so nothing in it comes from an agent.
"""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable

from forgebot_agents import storage
from forgebot_agents.errors import CheckoutError
from forgebot_agents.wire import Checkout
from forgebot_agents.workspace.git import Git, Result

COMPLETE = "forgebot-complete"
RETRY_SECONDS = (0.5, 1, 2, 4)
TRANSIENT = re.compile(
    r"(Failed to|Couldn't|Could not) (connect|resolve)|Connection re|Empty reply|early EOF"
    r"|RPC failed|returned error: (429|5\d\d)|\.lock': File exists"
)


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

    async def refresh(self) -> str | None:
        """Update the mirror, and return the commit to follow if there is a `source_ref`."""
        held = await storage.lock(self._lock, lambda: self._say("Waiting for another run's fetch"))
        try:
            if (self._folder / COMPLETE).exists():
                await self._with_retries(self._fetch)
            else:
                self._say("Cloning the repository, for the first time on this host")
                await self._with_retries(self._clone)
                (self._folder / COMPLETE).touch()
                if self._checkout.source_ref or self._checkout.ended:
                    await self._with_retries(self._fetch)
            default = f"refs/heads/{self._checkout.default_branch}"
            if (self._folder / "HEAD").read_bytes() != f"ref: {default}\n".encode():
                await self._git("symbolic-ref", "HEAD", default)
            return await self._source()
        finally:
            self._git.shell.close()
            os.close(held)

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

    async def _clone(self) -> Result:
        # The folder itself stays, since sandboxes have it mounted.
        await self._git.run_program("find", str(self._folder), "-mindepth", "1", "-delete")
        # Workspaces may borrow objects that no ref of the cache reaches any more.
        options = ("--quiet", "--bare", "--template=", "--config=gc.pruneExpire=never")
        return await self._git.try_run("clone", *options, "--", self._checkout.remote, ".")

    async def _fetch(self) -> Result:
        refs = ["refs/heads/*", "refs/tags/*"]
        if source := self._checkout.source_ref:
            refs.append(source)
        # As patterns, since a forge may have dropped these refs, and that is no error.
        refs += [f"{pull.ref}*" for pull in self._checkout.ended if pull.ref != source]
        return await self._fetch_from_origin(*(f"+{ref}:{ref}" for ref in refs))

    async def _fetch_from_origin(self, *wanted: str) -> Result:
        options = ("--quiet", "--prune", "--no-tags", "--no-write-fetch-head")
        return await self._git.try_run("fetch", *options, "--", self._checkout.remote, *wanted)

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
