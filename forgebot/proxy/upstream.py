"""Resolves the repository in an agent's git URL, and streams to and from the forge."""

import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import httpx
import structlog
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from forgebot.errors import ForgebotError, ForgeError, Refusal
from forgebot.forges.base import GitAccess
from forgebot.forges.http import describe, unreachable
from forgebot.forges.model import Repo
from forgebot.forges.stalls import waiting_for
from forgebot.proxy.auth import Caller

log = structlog.get_logger()

# A forge may think for minutes before the first byte of a large pack.
TIMEOUT = httpx.Timeout(600, connect=10)
_NAME_PART = re.compile(r"[A-Za-z0-9_.+-]{1,255}")
_RELAYED = ("content-type", "content-encoding", "content-length", "content-range", "cache-control")


@dataclass(frozen=True)
class Target:
    """A repository that a run may fetch, and the branches that it may push there."""

    repo: Repo
    branches: Sequence[str] = ()
    """The pushable branches, as messages name them. Empty where the run may only fetch."""
    may_push: Callable[[str], bool] = lambda _: False
    is_anonymous: bool = False
    """Whether it is fetched with no credential, so that the forge serves it only if it is public.

    Only the name of `repo` is known then.
    """

    def require_writable(self) -> None:
        if not self.branches:
            proviso = " if it is public" if self.is_anonymous else ""
            raise Refusal(f"This run may fetch {self.repo.name}{proviso}, but not push to it.")

    async def access(self, caller: Caller) -> GitAccess:
        """Return the repository's URL, and the credential that this run may use there."""
        if self.is_anonymous:
            return GitAccess(f"{self.repo.url}.git", "")
        return await caller.forge.git_access(self.repo)

    @contextmanager
    def explaining_refusal(self) -> Iterator[None]:
        """Turn the forge's demand for a credential into advice, where the run may use none."""
        try:
            yield
        except ForgeError as error:
            if self.is_anonymous and error.status in (401, 403, 404):
                raise not_readable(self.repo.name) from None
            raise


class Moved(ForgeError):
    """The forge answered with a redirect."""

    def __init__(self, message: str, *, status: int, location: httpx.URL) -> None:
        super().__init__(message, status=status)
        self.location = location


async def target(caller: Caller, name: str, *, fresh: bool = False) -> Target:
    """Find the repository that a git URL names, with what the run may do there."""
    grant, forge = caller.grant, caller.forge
    name = name.removesuffix(".git")
    if name.lower() == grant.repo_name.lower():
        return Target(await caller.repo(fresh=fresh), grant.branches, grant.may_push)
    if (fork := grant.fork) and name.lower() == fork.repo_name.lower():
        repo = await forge.repo_for_git(
            caller.repo_named(fork.repo_name, fork.repo_id), fresh=fresh
        )
        return Target(repo, [fork.branch], fork.branch.__eq__)
    if not is_repo_name(name, may_nest=forge.owners_nest):
        raise not_readable(name)
    if grant.may_read(name):
        found = await forge.find_repo(name.lower())
        if found and grant.may_read(found.name):
            return Target(found)
    return Target(caller.repo_named(name), is_anonymous=True)


def is_repo_name(name: str, *, may_nest: bool) -> bool:
    """Tell whether a name, put after the forge's URL, can lead to nothing but a repository."""
    parts = name.split("/")
    if len(parts) < 2 or (len(parts) > 2 and not may_nest) or parts[0].lower() == "api":
        return False
    return all(_NAME_PART.fullmatch(part) and part not in (".", "..", "-") for part in parts)


def not_readable(name: str) -> Refusal:
    """Make the refusal of a repository that is neither public nor open to the run."""
    return Refusal(
        f"This run may not read {name}, which is private or does not exist. "
        "The operator can add it to read_repos, and give the bot access to it."
    )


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
    if not sent.get("authorization"):
        sent.pop("authorization", None)
    request = client.build_request(method, url, headers=sent, content=content, timeout=TIMEOUT)
    try:
        # An upload takes as long as its sender does, which says nothing about the forge.
        is_upload = content is not None and not url.endswith("/git-upload-pack")
        async with nullcontext() if is_upload else waiting_for(describe(request)):
            response = await client.send(request, stream=True, follow_redirects=follow_redirects)
    except httpx.HTTPError as error:
        raise unreachable(request, error) from None
    if response.is_success:
        return response
    await response.aclose()
    status = response.status_code
    message = f"{method} {request.url.path}: {status} {response.reason_phrase}"
    if response.next_request:
        raise Moved(message, status=status, location=response.next_request.url)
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
        except ForgebotError as error:  # Such as a full database, met in a listing of refs.
            log.warning("proxy failed", reason=str(error))
        finally:
            await self._upstream.aclose()
