"""A push on its way through the proxy, and the hook by which plugins check it."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator
from typing import IO

from forgebot.errors import Refusal
from forgebot.forges.model import Repo
from forgebot.http.bodies import MIB
from forgebot.proxy.auth import Caller
from forgebot.proxy.push import Push

LARGEST_PACK = 2048 * MIB


class IncomingPush:
    """A push that is being received. It is streamed, unless a plugin asks to see its pack."""

    def __init__(
        self, caller: Caller, repo: Repo, asked: Push, start: bytes, rest: AsyncIterator[bytes]
    ) -> None:
        self.caller, self.repo, self.updates = caller, repo, asked.updates
        self._commands, self._pack_start = start[: asked.length], start[asked.length :]
        self._rest = rest
        self._file: IO[bytes] | None = None

    async def pack(self) -> IO[bytes]:
        """Receive the whole pack into a temporary file, and return that at its start."""
        try:
            if self._file is None:
                # Not in /tmp, which may be memory.
                folder = self.caller.gateway.settings.server.data_dir
                largest = min(LARGEST_PACK, shutil.disk_usage(folder).free // 2)
                self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
                self._file.write(self._pack_start)
                async for chunk in self._rest:
                    if self._file.tell() + len(chunk) > largest:
                        raise Refusal(f"it is larger than {largest // MIB:,} MiB")
                    await asyncio.to_thread(self._file.write, chunk)
            self._file.seek(0)
        except OSError as error:
            raise Refusal(f"the gateway cannot store it ({error.strerror})") from None
        return self._file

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


class PushChecker:
    """A hook for plugins that look into a run's push before it reaches the forge."""

    async def check_push(self, push: IncomingPush) -> str | None:
        """Return, in one line, why a push that the run's grant allows is refused after all."""
        return None
