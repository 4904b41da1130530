"""Remembers what a forge's git server can do, which saves each checkout a round trip.

In version 2 of git's protocol, a fetch begins by asking for that list. It names no ref, and the
forge checks the credential again on each request that follows.
"""

import time
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.responses import Response

from forgebot.forges.model import Repo
from forgebot.proxy.auth import Caller
from forgebot.proxy.upstream import Relay
from forgebot_agents.wire import CHECKOUT_HEADER

KEPT_SECONDS = 3600
LONGEST_BYTES = 4096


class Capabilities:
    """The list that each repository last gave, kept in memory."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], tuple[float, Response]] = {}

    def recall(self, caller: Caller, request: Request) -> Response | None:
        """Answer a runner's checkout from memory, if possible.

        Git shows the reason for a refusal only on a fetch's first request. A runner tries again
        and so learns it, but an agent's own fetch is always relayed.
        """
        wanted = CHECKOUT_HEADER in request.headers and _asks_for_version_2(request)
        is_own = request.path_params["name"].removesuffix(".git") == caller.grant.repo_name
        until, answer = self._known.get(_key(caller), (0, None))
        return answer if wanted and is_own and time.monotonic() < until else None

    def learn(self, caller: Caller, request: Request, repo: Repo, relay: Relay) -> Relay:
        """Remember the list in an answer while that is relayed. An older server sends refs."""
        if repo.id != caller.grant.repo_id or not _asks_for_version_2(request):
            return relay
        source = relay.body_iterator

        async def chunks() -> AsyncIterator[str | bytes | memoryview]:
            start = b""
            async for chunk in source:
                start += chunk[: LONGEST_BYTES - len(start)] if isinstance(chunk, bytes) else b""
                yield chunk
            if b"000eversion 2\n" in start and len(start) < LONGEST_BYTES:
                answer = Response(start, media_type=relay.headers.get("content-type"))
                self._known[_key(caller)] = time.monotonic() + KEPT_SECONDS, answer

        relay.body_iterator = chunks()
        return relay

    def forget(self, caller: Caller) -> None:
        """Have the next checkout of the caller's repository ask the forge."""
        self._known.pop(_key(caller), None)


def capabilities_of(request: Request) -> Capabilities:
    """Return the listener's memory of these lists."""
    known: Capabilities = request.app.state.capabilities
    return known


def _key(caller: Caller) -> tuple[str, str]:
    return caller.grant.forge, caller.grant.repo_id


def _asks_for_version_2(request: Request) -> bool:
    return request.headers.get("git-protocol") == "version=2"
