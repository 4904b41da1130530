"""Reading from an API that pages with `Link` and redirects downloads: GitHub's and GitLab's."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager
from datetime import datetime
from typing import Any, Protocol, TypeVar
from urllib.parse import quote, urlsplit

import httpx
from msgspec import defstruct

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.http import REDIRECTS, ForgeClient, describe, unreachable
from forgebot.forges.shapes import from_answer

PAGE_SIZE = 100
LOG_BYTES = 64 * 1024
MOST_PASSES = 3
MOST_REDIRECTS = 5


class Changing(Protocol):
    id: int
    updated_at: datetime


T = TypeVar("T")
C = TypeVar("C", bound=Changing)
Query = Mapping[str, str | int]


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def escaped(name: str, *, slashes: bool = False) -> str:
    """For a path. What no escaping can keep there is a name that nothing has."""
    if {"", ".", ".."} & set(name.split("/")):
        raise ForgeError(f"nothing can be called {name!r}", status=404)
    return quote(name, safe="/" if slashes else "")


@contextmanager
def if_there() -> Iterator[None]:
    """Skip the rest of the block when something is missing, or has another name now."""
    try:
        yield
    except ForgeError as error:
        if error.status not in (404, 410, *REDIRECTS):
            raise


def spelled_out(globs: Sequence[str]) -> tuple[set[str], set[str]]:
    """The names without a wildcard, and the owners that stand before one."""
    names = {glob for glob in globs if not re.search("[*?]", glob)}
    owners = {re.split("[*?]", glob)[0].rpartition("/")[0] for glob in set(globs) - names}
    return names, owners - {""}


async def one(client: ForgeClient, path: str, shape: type[T], **options: Any) -> T:
    return from_answer(await client.request("GET", path, **options), shape)


async def pages(
    client: ForgeClient, path: str, query: Query | None = None, etag: str = "", **options: Any
) -> AsyncGenerator[httpx.Response, None]:
    """Only the query is taken from a link, so the token stays with this forge whatever it says."""
    params = httpx.QueryParams({"per_page": PAGE_SIZE, **(query or {})})
    asked: set[httpx.QueryParams] = set()
    while params not in asked:
        condition = {"headers": {"If-None-Match": etag}} if etag and not asked else {}
        asked.add(params)
        response = await client.request("GET", path, params=params, **options | condition)
        yield response
        if response.status_code == 304 or "next" not in response.links:
            return
        params = params.merge(urlsplit(response.links["next"]["url"]).query)
    raise ForgeUnavailable(f"{describe(response.request)}: its pages run in a circle")


def _rows(response: httpx.Response, shape: type[T], under: str | None = None) -> list[T]:
    rows: Any = list[shape]  # type: ignore[valid-type]
    if under:
        rows = defstruct("Page", [("rows", rows)], rename={"rows": under})
    found: Any = from_answer(response, rows)
    return list(found.rows if under else found)


async def every(
    client: ForgeClient,
    path: str,
    shape: type[T],
    query: Query | None = None,
    *,
    under: str | None = None,
    **options: Any,
) -> list[T]:
    """`under` is the key that holds the rows, if each page is an object.

    A row that is deleted meanwhile pulls another onto a page that was already read. So several
    pages are read again, until two passes agree.
    """
    rows: list[T] = []
    for _ in range(MOST_PASSES):
        found = [_rows(page, shape, under) async for page in pages(client, path, query, **options)]
        before, rows = rows, [row for page in found for row in page]
        if len(found) == 1 or rows == before:
            break
    return rows


async def changed(
    client: ForgeClient, path: str, shape: type[C], query: Query, start: float, etag: str = ""
) -> tuple[list[C], httpx.Response]:
    """The rows since `start` of a listing that has its latest change first, and its first page.

    A row that changes meanwhile moves to the front, where the next poll finds it. One that is
    deleted can hide another, so several pages are read twice.
    """
    found: dict[int, C] = {}
    responses: list[httpx.Response] = []
    while True:
        is_second_pass = bool(responses)
        async with aclosing(pages(client, path, query, "" if is_second_pass else etag)) as listing:
            async for response in listing:
                responses.append(response)
                rows = [] if response.status_code == 304 else _rows(response, shape)
                recent = [row for row in rows if row.updated_at.timestamp() >= start]
                found |= {row.id: row for row in recent}
                if len(recent) < len(rows):
                    break
        if is_second_pass or len(responses) == 1:
            return list(found.values()), responses[0]


async def followed(client: ForgeClient, response: httpx.Response) -> httpx.Response:
    """The open stream at the end of its redirects, which are followed with no credential."""
    for _ in range(MOST_REDIRECTS):
        if not response.next_request:
            break
        await response.aclose()
        response = await anonymously(client, response.next_request.url)
    return response


async def anonymously(client: ForgeClient, url: httpx.URL | str) -> httpx.Response:
    request = httpx.Request("GET", url, headers={"User-Agent": "forgebot"})
    request.extensions["timeout"] = client.http.timeout.as_dict()
    try:
        return await client.http.send(request, stream=True)
    except httpx.HTTPError as error:
        raise unreachable(request, error) from None


async def content(client: ForgeClient, response: httpx.Response) -> AsyncIterator[bytes]:
    response = await followed(client, response)
    try:
        async for chunk in client.checked(response).aiter_bytes():
            yield chunk
    except httpx.HTTPError as error:
        raise unreachable(response.request, error) from None
    finally:
        await response.aclose()


async def end_of_log(client: ForgeClient, path: str) -> str:
    """Empty if there is none yet, or none any more."""
    end = b""
    with if_there():
        async for chunk in content(client, await client.send("GET", path, stream=True)):
            end = (end + chunk)[-LOG_BYTES:]
    return end.decode(errors="replace")
