"""Reads a request's body within limits of size and time."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

T = TypeVar("T")
MIB = 1024 * 1024
PATIENCE_SECONDS = 60
# Closing the connection is what spares us the rest of the body.
_HANG_UP = {"Connection": "close"}


class Budget:
    """Bounds the memory that unverified bodies hold together. Large ones are refused first."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._used = 0

    @contextmanager
    def share(self) -> Iterator[Callable[[int], None]]:
        """Yield a function to call with each chunk's length, and free that much afterwards."""
        own = 0

        def take(more: int) -> None:
            nonlocal own
            own += more
            self._used += more
            if self._used > (self._size * 2 // 3 if own > MIB else self._size):
                raise HTTPException(503, "Too much is arriving at once.", _HANG_UP)

        try:
            yield take
        finally:
            self._used -= own


async def read_body(
    request: Request, limit: int, take: Callable[[int], None] = lambda _: None
) -> bytes:
    """Read a body of up to `limit` bytes, telling `take` the length of each chunk."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    chunks, size = [], 0
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            async for chunk in request.stream():
                if (size := size + len(chunk)) > limit:
                    raise _too_large(limit)
                take(len(chunk))
                chunks.append(chunk)
        return b"".join(chunks)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The body did not arrive.", _HANG_UP) from None
    finally:
        chunks.clear()  # An exception keeps this frame alive until the collector runs.


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"The limit is {limit:,} bytes.", _HANG_UP)


async def read_json(request: Request, shape: type[T], limit: int) -> T:
    """Read a JSON body as `shape`, or refuse it with the reason."""
    try:
        return msgspec.json.decode(await read_body(request, limit), type=shape)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not the JSON expected: {error}") from None
