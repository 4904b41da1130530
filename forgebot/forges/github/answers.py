"""Remembers answers by their ETag, since GitHub counts no 304 against its rate limit.

Every request is still sent, so nothing stale is ever used.
"""

import zlib
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass

import httpx
import msgspec

KEPT_BYTES = 16 * 1024 * 1024
LARGEST_BYTES = 4 * 1024 * 1024
_ENTRY_BYTES = 512
_DEFAULT_PAGE_SIZE = 30
_OF_THE_BODY = ("content-type", "etag", "link")
_OF_THE_TRANSFER = ("content-length", "content-encoding", "transfer-encoding")


@dataclass(frozen=True)
class Answer:
    """A compressed answer, with the headers that describe it."""

    headers: dict[str, str]
    packed: bytes

    @property
    def size(self) -> int:
        return len(self.packed) + _ENTRY_BYTES

    def confirmed_by(self, unchanged: httpx.Response) -> httpx.Response:
        """Turn a 304 into this answer, with the 304's date and limits."""
        fresh = {k: v for k, v in unchanged.headers.items() if k not in _OF_THE_TRANSFER}
        return httpx.Response(
            200,
            headers=fresh | self.headers,
            content=zlib.decompress(self.packed),
            request=unchanged.request,
            extensions=unchanged.extensions,
        )


class Answers:
    """The most recently used answers, up to a total size."""

    def __init__(self) -> None:
        self._kept = OrderedDict[str, Answer]()
        self._size = 0

    def recall(self, address: str) -> Answer | None:
        if address in self._kept:
            self._kept.move_to_end(address)
        return self._kept.get(address)

    def keep(self, address: str, response: httpx.Response) -> None:
        """Replace what is remembered of an address, if a 304 could confirm this answer."""
        if response.status_code != 200:
            return
        if old := self._kept.pop(address, None):
            self._size -= old.size
        is_large = len(response.content) > LARGEST_BYTES
        if is_large or "etag" not in response.headers or _is_full_last_page(response):
            return
        headers = {k: response.headers[k] for k in _OF_THE_BODY if k in response.headers}
        self._kept[address] = new = Answer(headers, zlib.compress(response.content, 1))
        self._size += new.size
        while self._size > KEPT_BYTES:
            self._size -= self._kept.popitem(last=False)[1].size


def _is_full_last_page(response: httpx.Response) -> bool:
    """Detect a page whose ETag would stay the same when a further page appears."""
    if "next" not in response.links:
        with suppress(ValueError, msgspec.DecodeError):
            size = int(response.request.url.params.get("per_page", _DEFAULT_PAGE_SIZE))
            return len(msgspec.json.decode(response.content, type=list[msgspec.Raw])) >= size
    return False
