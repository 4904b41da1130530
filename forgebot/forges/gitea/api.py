"""Requests to the API: paging, and following a repository to its new name."""

import re
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from itertools import count
from typing import Any, TypeVar, cast

import httpx

from forgebot.errors import ForgeError
from forgebot.forges.gitea.payloads import Comment, Issue, TimelineEntry
from forgebot.forges.http import REDIRECTS, ForgeClient
from forgebot.forges.model import Repo
from forgebot.forges.shapes import Row, from_answer

T = TypeVar("T")
R = TypeVar("R", bound=Row)
Get = Callable[..., Awaitable[httpx.Response]]

PAGE_SIZE = 50
LEAST_PAGE_SIZE = 10
MOST_PASSES = 4
NOT_THERE = (404, *REDIRECTS)


class Gone(ForgeError):
    """Raised when the repository exists, but the thing that was asked for in it does not."""


def credential(token: str) -> dict[str, str]:
    return {"Authorization": f"token {token}"}


def is_name(text: str, parts: int = 1) -> bool:
    """Say whether this is a user's name, or `owner/name`, that can stand in a URL as it is."""
    names = text.split("/")
    return len(names) == parts and all(re.fullmatch(r"(?!\.\.?$)[\w.-]+", n, re.A) for n in names)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def rows_of(response: httpx.Response, shape: type[R]) -> list[R]:
    # An empty list often comes as null.
    return cast(list[R], from_answer(response, list[shape] | None) or [])  # type: ignore[arg-type, valid-type]


async def pages(
    get: Get, path: str, shape: type[R], params: Mapping[str, str] | None = None
) -> list[R]:
    """Read every row of a paged listing.

    A row that leaves it meanwhile pulls another onto a page that was already read. So a listing of
    several pages is read again, until a pass finds nothing new.
    """
    found: dict[int, R] = {}
    for _ in range(MOST_PASSES):
        rows, page_count = await _one_pass(get, path, shape, params or {})
        is_settled = page_count == 1 or rows.keys() <= found.keys()
        found |= rows
        if is_settled:
            break
    return list(found.values())


async def _one_pass(
    get: Get, path: str, shape: type[R], params: Mapping[str, str]
) -> tuple[dict[int, R], int]:
    """Read a listing once, and return its rows by id and its number of pages."""
    found: dict[int, R] = {}
    # The server may clamp the size, and drops hidden rows after paging, so a short or empty page
    # is not the last one. Only the total tells.
    least_size = 1
    for page in count(1):
        response = await get(path, params={**params, "page": page, "limit": PAGE_SIZE})
        rows = {row.id: row for row in rows_of(response, shape)}
        is_repeat = rows.keys() <= found.keys()
        found |= rows
        least_size = max(least_size, len(rows))
        total = response.headers.get("x-total-count", "")
        is_last = page * least_size >= int(total) if total.isdecimal() else is_repeat
        if is_last:
            break
    return found, page


class RepoApi:
    """Sends requests to paths within one repository, and follows it if it is renamed.

    An instance serves one job and is then dropped.
    """

    def __init__(
        self, client: ForgeClient, repo: Repo, look_up: Callable[[], Awaitable[Repo]]
    ) -> None:
        self.client = client
        self.repo = repo
        self._look_up = look_up

    def path(self, within: str) -> str:
        return f"/repos/{self.repo.name}{within}"

    async def follow(self) -> bool:
        """Take the repository's present name, and say whether it is a new one."""
        old_name, self.repo = self.repo.name, await self._look_up()
        return self.repo.name != old_name

    async def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        while True:
            try:
                return await self.client.request(method, self.path(path), **options)
            except ForgeError as error:
                # These statuses mean that nothing was done, so even a POST may be repeated.
                if error.status in NOT_THERE and await self.follow():
                    continue
                if error.status == 404:
                    raise Gone(str(error), status=404) from None
                raise

    async def get(self, path: str, **options: Any) -> httpx.Response:
        return await self.request("GET", path, **options)

    async def one(self, path: str, shape: type[T]) -> T:
        return from_answer(await self.get(path), shape)

    async def post(self, path: str, shape: type[T], **options: Any) -> T:
        return from_answer(await self.request("POST", path, **options), shape)

    async def rows(self, path: str, shape: type[R], **params: str) -> list[R]:
        return rows_of(await self.get(path, params=params), shape)

    async def issue(self, number: int) -> Issue:
        return await self.one(f"/issues/{number}", Issue)

    async def comments(self, number: int, since: float = 0) -> list[Comment]:
        """Read the conversation, without reviews and inline comments. Gitea never pages it."""
        window = {"since": timestamp(since)} if since else {}
        return await self.rows(f"/issues/{number}/comments", Comment, **window)

    async def timeline(self, number: int, inline_comments: int) -> list[TimelineEntry]:
        """Read an issue's whole timeline.

        Gitea gives no total, and drops inline comments after paging. So an empty page is the end
        only when there are too few of those to have filled it.
        """
        found: dict[int, TimelineEntry] = {}
        least_size, passed_over = LEAST_PAGE_SIZE, 0
        for page in count(1):
            query = {"page": str(page), "limit": str(PAGE_SIZE)}
            entries = await self.rows(f"/issues/{number}/timeline", TimelineEntry, **query)
            known, least_size = len(found), max(least_size, len(entries))
            found |= {entry.id: entry for entry in entries}
            passed_over += least_size if len(found) == known else 0
            if passed_over > inline_comments:
                break
        return list(found.values())
