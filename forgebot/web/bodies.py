"""Reading a request's body within a limit."""

import asyncio
from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

T = TypeVar("T")
MIB = 1024 * 1024
PATIENCE_SECONDS = 60


async def read_body(request: Request, limit: int) -> bytes:
    # Closing the connection is what spares us the rest of it.
    too_large = HTTPException(413, f"The limit is {limit:,} bytes.", {"Connection": "close"})
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    chunks, size = [], 0
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            async for chunk in request.stream():
                if (size := size + len(chunk)) > limit:
                    raise too_large
                chunks.append(chunk)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The body did not arrive.", {"Connection": "close"}) from None
    return b"".join(chunks)


async def read_json(request: Request, shape: type[T], limit: int) -> T:
    try:
        return msgspec.json.decode(await read_body(request, limit), type=shape)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not the JSON expected: {error}") from None
