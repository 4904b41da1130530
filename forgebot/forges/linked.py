"""Reading from an API that pages with `Link` and redirects downloads: GitHub's and GitLab's."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import AbstractContextManager, aclosing
from datetime import datetime
from functools import cache
from typing import Any, Protocol, TypeVar
from urllib.parse import urlsplit

import httpx
from msgspec import defstruct

from forgebot.errors import ForgeUnavailable, skip_on_status
from forgebot.forges.code import escape_path
from forgebot.forges.http import REDIRECTS, ForgeClient, describe, unreachable
from forgebot.forges.shapes import from_answer

PAGE_SIZE = 100
LOG_BYTES = 64 * 1024
MOST_PASSES = 3
MOST_REDIRECTS = 5


class Changing(Protocol):
    """A row of a listing that has an id and a time of last change."""

    id: int
    updated_at: datetime


T = TypeVar("T")
C = TypeVar("C", bound=Changing)
Query = Mapping[str, str | int]


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def escaped(name: str, *, slashes: bool = False) -> str:
    """Escape a name as one part of a URL's path, or with `slashes` as several."""
    path = escape_path(name)
    return path if slashes else path.replace("/", "%2F")


def skip_if_missing() -> AbstractContextManager[None]:
    """Skip the rest of the block if the forge says that something is missing or renamed."""
    return skip_on_status(404, 410, *REDIRECTS)


def names_and_owners(globs: Sequence[str]) -> tuple[set[str], set[str]]:
    """Split globs into the names without a wildcard, and the owners that stand before one."""
    names = {glob for glob in globs if not re.search("[*?]", glob)}
    owners = {re.split("[*?]", glob)[0].rpartition("/")[0] for glob in set(globs) - names}
    return names, owners - {""}


async def one(client: ForgeClient, path: str, shape: type[T], **options: Any) -> T:
    """GET a path and decode its JSON as `shape`."""
    return from_answer(await client.request("GET", path, **options), shape)


async def pages(
    client: ForgeClient, path: str, query: Query | None = None, etag: str = "", **options: Any
) -> AsyncGenerator[httpx.Response, None]:
    """Yield each page of a listing, following its `Link` headers.

    Only the query is taken from a link, so the token stays with this forge whatever it says.
    """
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


@cache
def _page_of(rows: Any, under: str) -> type[object]:
    """Make the shape of a page that has its rows under a key."""
    return defstruct("Page", [("rows", rows)], rename={"rows": under})


def _rows(response: httpx.Response, shape: type[T], under: str | None = None) -> list[T]:
    rows: Any = list[shape]  # type: ignore[valid-type]
    if under:
        rows = _page_of(rows, under)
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
    """Read all rows of a paged listing. `under` is the key of the rows, if a page is an object.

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


async def first_rows(
    client: ForgeClient, path: str, shape: type[T], limit: int, query: Query | None = None
) -> list[T]:
    """Read up to `limit` rows from the start of a paged listing."""
    rows: list[T] = []
    async with aclosing(pages(client, path, query)) as listing:
        async for page in listing:
            rows += _rows(page, shape)
            if len(rows) >= limit:
                break
    return rows[:limit]


async def changed(
    client: ForgeClient, path: str, shape: type[C], query: Query, start: float, etag: str = ""
) -> tuple[list[C], httpx.Response]:
    """Read the rows changed since `start` from a newest-first listing, and return its first page
    too.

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
    """Follow an answer's redirects with no credential, and return the last open stream."""
    for _ in range(MOST_REDIRECTS):
        if not response.next_request:
            break
        await response.aclose()
        response = await anonymously(client, response.next_request.url)
    return response


async def anonymously(client: ForgeClient, url: httpx.URL | str) -> httpx.Response:
    """Open a stream from a URL without sending the bot's credential."""
    request = httpx.Request("GET", url, headers={"User-Agent": "forgebot"})
    request.extensions["timeout"] = client.http.timeout.as_dict()
    try:
        return await client.http.send(request, stream=True)
    except httpx.HTTPError as error:
        raise unreachable(request, error) from None


async def content(client: ForgeClient, response: httpx.Response) -> AsyncIterator[bytes]:
    """Yield the body of a download, following its redirects."""
    async with aclosing(client.chunks(await followed(client, response))) as chunks:
        async for chunk in chunks:
            yield chunk


async def end_of_log(client: ForgeClient, path: str) -> str:
    """Read the last 64 KiB of a job's log. A log that is not there gives an empty string."""
    with skip_if_missing():
        return await tail_of(content(client, await client.send("GET", path, stream=True)))
    return ""


async def tail_of(chunks: AsyncIterator[bytes]) -> str:
    """Read a stream to its end, and return its last 64 KiB as text."""
    end = b""
    async for chunk in chunks:
        end = (end + chunk)[-LOG_BYTES:]
    return end.decode(errors="replace")
