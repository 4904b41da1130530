"""Asks a deployment which commit it runs.

The URL comes from a repository, so nothing of an answer is shown but a commit's id.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import Any

import httpx
import msgspec

from forgebot.certificates import tls
from forgebot.errors import ForgeError
from forgebot.features.delivery.inputs import Deployment
from forgebot.features.delivery.policy import Readback
from forgebot.forges.code import head_of

PATIENCE_SECONDS = 20
LARGEST_ANSWER = 1024 * 1024
_COMMIT = r"(?<![0-9a-f])[0-9a-f]{7,64}(?![0-9a-f])"


class _NotLive(Exception):
    """The service's answer does not show the merge. The error says why."""


async def look(wanted: Readback, has_merge: Callable[[str], Awaitable[bool]]) -> Deployment:
    """Ask the deployed service for its commit, and check that it contains the merge."""
    try:
        version = version_in(await _fetch(wanted.url), wanted)
        if await has_merge(version):
            return Deployment(True, f"It runs {version[:10]}.")
    except _NotLive as reason:
        return Deployment(False, str(reason))
    except ForgeError:
        return Deployment(False, "The forge cannot say whether its version has the merge.")
    return Deployment(False, f"It runs {version[:10]}, which lacks the merge.")


def version_in(answer: bytes, wanted: Readback) -> str:
    """Extract the commit from a service's JSON answer, after checking its required fields."""
    try:
        document = msgspec.json.decode(answer.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        raise _NotLive("Its answer is not JSON.") from None
    for name, value in wanted.require.items():
        found = _at(document, name)
        if found != value or isinstance(found, bool) != isinstance(value, bool):
            raise _NotLive(f"Its field {name} is not {msgspec.json.encode(value).decode()}.")
    version = _at(document, wanted.field)
    words = version.lower() if isinstance(version, str) else ""
    # `git describe` puts it after a `-g`. Elsewhere, digits alone are more likely a date.
    found = re.findall(rf"-g({_COMMIT})", words) or re.findall(_COMMIT, words)
    if not found:
        raise _NotLive(f"Its field {wanted.field} names no commit.")
    return str(max(reversed(found), key=lambda each: (not each.isdecimal(), len(each))))


def _at(document: Any, name: str) -> Any:
    """Look up a dotted name in nested JSON objects."""
    if isinstance(document, dict) and name in document:
        return document[name]
    first, _, rest = name.partition(".")
    inner = document.get(first) if isinstance(document, dict) else None
    return _at(inner, rest) if rest and inner else None


async def _fetch(url: str) -> bytes:
    headers = {"User-Agent": "forgebot", "Accept": "application/json", "Cache-Control": "no-cache"}
    try:
        async with (
            asyncio.timeout(PATIENCE_SECONDS),
            httpx.AsyncClient(verify=tls(), headers=headers, timeout=None) as client,
            client.stream("GET", url) as response,
        ):
            if not response.is_success:
                raise _NotLive(f"It answers with status {response.status_code}.")
            chunks = (chunk async for chunk in response.aiter_bytes())
            content = await head_of(chunks, LARGEST_ANSWER)
    except (httpx.HTTPError, TimeoutError) as error:
        raise _NotLive(f"It does not answer ({type(error).__name__}).") from None
    if len(content) > LARGEST_ANSWER:
        raise _NotLive("Its answer is larger than 1 MiB.")
    return content
