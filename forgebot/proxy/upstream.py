"""Resolves the repository in an agent's git URL, and streams to and from the forge."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass

import httpx
import structlog
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from forgebot.errors import ForgeError, Refusal
from forgebot.forges.http import unreachable
from forgebot.forges.model import Repo
from forgebot.proxy.auth import Caller

log = structlog.get_logger()

# A forge may think for minutes before the first byte of a large pack.
TIMEOUT = httpx.Timeout(600, connect=10)
_RELAYED = ("content-type", "content-encoding", "content-length", "content-range", "cache-control")


@dataclass(frozen=True)
class Target:
    """A repository that a run may fetch, and the branches that it may push there."""

    repo: Repo
    branches: Sequence[str] = ()
    """The pushable branches, as messages name them. Empty where the run may only fetch."""
    may_push: Callable[[str], bool] = lambda _: False

    def require_writable(self) -> None:
        if not self.branches:
            raise Refusal(f"This run may fetch {self.repo.name}, but not push to it.")


async def target(caller: Caller, name: str, *, fresh: bool = False) -> Target:
    """Find the repository that a git URL names, or refuse one that the run may not read."""
    grant, forge = caller.grant, caller.forge
    name = name.removesuffix(".git").lower()
    if name == grant.repo_name.lower():
        return Target(await forge.repo(grant.repo_id, fresh=fresh), grant.branches, grant.may_push)
    if grant.fork and name == grant.fork.repo_name.lower():
        branch = grant.fork.branch
        return Target(await forge.repo(grant.fork.repo_id, fresh=fresh), [branch], branch.__eq__)
    is_plain = not {"", ".", ".."} & set(name.split("/"))
    if not (is_plain and grant.may_read(name)):
        raise Refusal(f"This run may not read {name}. The operator can add it to read_repos.")
    repo = await forge.find_repo(name)
    if repo is None or not grant.may_read(repo.name):
        raise Refusal(f"The bot sees no repository called {name}.")
    return Target(repo)


def picked(request: Request, *names: str) -> dict[str, str]:
    """Copy the named headers of a request."""
    return {name: request.headers[name] for name in names if name in request.headers}


async def send(
    caller: Caller,
    method: str,
    url: str,
    headers: Mapping[str, str],
    content: bytes | AsyncIterator[bytes] | None = None,
    *,
    follow_redirects: bool = False,
) -> httpx.Response:
    """Send a request to the forge and return an open stream.

    A refusal raises without its body, which could hold anything.
    """
    client = caller.forge.client.http
    # Relayed as it comes, so the forge may compress only if the agent's side asked.
    sent = httpx.Headers({"Accept-Encoding": "identity", "Accept": "*/*"})
    sent.update(headers)
    request = client.build_request(method, url, headers=sent, content=content, timeout=TIMEOUT)
    try:
        response = await client.send(request, stream=True, follow_redirects=follow_redirects)
    except httpx.HTTPError as error:
        raise unreachable(request, error) from None
    if response.is_success:
        return response
    await response.aclose()
    status = response.status_code
    message = f"{method} {request.url.path}: {status} {response.reason_phrase}"
    raise ForgeError(message, status=status)


class Relay(StreamingResponse):
    """A response that streams the forge's answer on unchanged, and then closes it."""

    def __init__(self, upstream: httpx.Response) -> None:
        headers = {name: upstream.headers[name] for name in _RELAYED if name in upstream.headers}
        super().__init__(upstream.aiter_raw(), upstream.status_code, headers)
        self._upstream = upstream

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        except httpx.HTTPError as error:
            # Left unfinished, the answer ends in a broken connection, which git notices.
            log.warning("proxy failed", reason=str(unreachable(self._upstream.request, error)))
        finally:
            await self._upstream.aclose()
