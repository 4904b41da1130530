"""A push on its way through the proxy, and the hook by which plugins check it."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from typing import IO, TypeVar
from weakref import WeakValueDictionary

from starlette.concurrency import run_in_threadpool

from forgebot.errors import ForgebotError
from forgebot.forges.base import GitAccess
from forgebot.forges.model import Repo
from forgebot.http.bodies import MIB
from forgebot.mirrors import folders
from forgebot.mirrors.mirror import ORIGIN, Mirror, fork_remote
from forgebot.mirrors.packs import too_large
from forgebot.proxy.auth import Caller
from forgebot.proxy.push import Push

T = TypeVar("T")

LARGEST_PACK = 2048 * MIB

_turns = WeakValueDictionary[str, asyncio.Lock]()
"""A lock for each mirror, so that a push waits for it without taking a thread."""


class IncomingPush:
    """A push that is being received. It is stored once a plugin inspects it."""

    def __init__(
        self, caller: Caller, repo: Repo, asked: Push, start: bytes, rest: AsyncIterator[bytes]
    ) -> None:
        self.caller, self.repo, self.updates = caller, repo, asked.updates
        self._commands, self._pack_start = start[: asked.length], start[asked.length :]
        self._rest = rest
        self._file: IO[bytes] | None = None
        self._mirror: Mirror | None = None
        self._if_accepted: list[tuple[str, Callable[[], Awaitable[object]]]] = []

    @property
    def remote(self) -> str:
        """The mirror's name for the repository that is pushed to."""
        return ORIGIN if self.repo.id == self.caller.grant.repo_id else fork_remote(self.repo.id)

    async def inspect(self, check: Callable[[Mirror], T]) -> T:
        """Run a blocking check on the push, unpacked beside the mirror of the run's repository.

        The check may be called more than once. One push of a repository is inspected at a time.
        """
        grant, loop = self.caller.grant, asyncio.get_running_loop()
        data_dir = self.caller.gateway.settings.server.data_dir
        folder = folders.folder_of(data_dir, grant.forge, grant.repo_id)
        self._mirror = self._mirror or Mirror(
            folder,
            f"{grant.forge}:{grant.repo_name}",
            lambda: asyncio.run_coroutine_threadsafe(self._sign_in(), loop).result(),
            await self._receive(),
            id_length=len(self.updates[0].new),
        )
        async with _turns.setdefault(str(folder), asyncio.Lock()):
            # Not asyncio's own pool, whose few threads also look up host names.
            return await run_in_threadpool(self._mirror.inspect, check)

    def when_accepted(self, ref: str, action: Callable[[], Awaitable[object]]) -> None:
        """Do something once the forge has confirmed a ref's update, before git hears of it."""
        self._if_accepted.append((ref, action))

    async def answered(self, refused: Collection[str]) -> None:
        """Act on the forge's answer, which confirms all refs but these."""
        for ref, action in self._if_accepted:
            if ref not in refused:
                await action()
        if self._mirror and not refused:
            await asyncio.to_thread(self._mirror.keep_pushed)

    async def _sign_in(self) -> dict[str, GitAccess]:
        forge = self.caller.forge
        repos = {ORIGIN: await self.caller.repo(), self.remote: self.repo}
        return {name: await forge.git_access(repo) for name, repo in repos.items()}

    async def _receive(self) -> IO[bytes] | None:
        """Receive the whole pack into a temporary file. A push that only deletes has none."""
        # Not in /tmp, which may be memory.
        folder = self.caller.gateway.settings.server.data_dir
        try:
            largest = min(LARGEST_PACK, shutil.disk_usage(folder).free // 2)
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            size = self._file.write(self._pack_start)
            while size <= largest and (chunk := await anext(self._rest, b"")):
                size += await asyncio.to_thread(self._file.write, chunk)
        except OSError as error:
            raise ForgebotError(f"the gateway cannot store it ({error.strerror})") from None
        if size <= largest:
            return self._file if size else None
        why = "" if largest == LARGEST_PACK else ", which is half of the gateway's free disk"
        raise too_large(f"it is over {largest // MIB:,} MiB{why}")

    async def whole(self) -> AsyncIterator[bytes]:
        """Yield the push's bytes as git sent them, for the forge."""
        if self._file is None:
            yield self._commands + self._pack_start
            async for chunk in self._rest:
                yield chunk
            return
        yield self._commands
        self._file.seek(0)
        while chunk := await asyncio.to_thread(self._file.read, MIB):
            yield chunk

    def close(self) -> None:
        if self._file:
            self._file.close()
        if self._mirror:
            self._mirror.close()


class PushChecker:
    """Hooks for plugins that look into a run's push before it reaches the forge."""

    async def check_push(self, push: IncomingPush) -> str | None:
        """Return, in one line, why a push that the run's grant allows is refused after all.

        Raising `Refusal` does the same. Any other `ForgebotError` refuses it as unchecked.
        """
        return None

    async def branches_listed(self, caller: Caller, repo: Repo, tips: Mapping[str, str]) -> None:
        """Learn each branch's commit, by its ref, as a run fetches. The fetch waits for this."""
