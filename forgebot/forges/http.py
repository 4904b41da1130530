"""The HTTP client of one forge: its credential, its errors and its retries."""

import json
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx
import structlog
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_exponential

from forgebot.certificates import tls
from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.stalls import waiting_for

log = structlog.get_logger()

TIMEOUT = httpx.Timeout(30, connect=10)
LONGEST_PAUSE_SECONDS = 3600
_REPEATABLE = ("GET", "HEAD", "PUT", "PATCH", "DELETE")
REDIRECTS = (301, 302, 303, 307, 308)
_CAUSES = {
    **dict.fromkeys(REDIRECTS, "it has moved, or the forge's url is not its real address"),
    401: "the token is wrong, expired or revoked",
    403: "the token lacks a scope or a right, or the thread is locked",
    404: "it is gone, or the bot may not see it",
    423: "the repository is archived",
}


def retry_after(response: httpx.Response) -> float | None:
    """Return how many seconds the forge asks us to wait, or None if it does not ask."""
    stated = response.headers.get("retry-after", "")
    if response.status_code in (403, 429, 503):
        if stated.isdecimal():
            return float(stated)
        if until := _http_date(stated):
            return max(until - (_http_date(response.headers.get("date", "")) or time.time()), 1)
    return 60 if response.status_code == 429 else None


def server_time(response: httpx.Response) -> float:
    """Read the forge's clock, in whole seconds, from an answer's Date header."""
    if (now := _http_date(response.headers.get("date", ""))) is None:
        raise ForgeUnavailable(f"{describe(response.request)}: the answer has no Date header")
    return now


def _http_date(text: str) -> float | None:
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


def brief_retries(*, if_in_doubt: bool = True) -> AsyncRetrying:
    """Make a policy of three quick tries. Longer waits are for the caller, who stores them.

    Without `if_in_doubt`, a request that the forge may still act on is not repeated.
    """

    def is_blip(error: BaseException) -> bool:
        if not isinstance(error, ForgeUnavailable) or error.retry_after:
            return False
        return if_in_doubt or not error.may_act_later

    return AsyncRetrying(
        retry=retry_if_exception(is_blip),
        stop=stop_after_attempt(3),
        wait=wait_exponential(multiplier=0.2),
        reraise=True,
    )


@contextmanager
def skip_if_refused() -> Iterator[None]:
    """Log and ignore a refusal, so that one owner's does not hide the others' repositories."""
    try:
        yield
    except ForgeError as error:
        if isinstance(error, ForgeUnavailable):
            raise
        log.warning("repositories left out", error=str(error))


class ForgeClient:
    """Sends requests to one forge's API as the bot, and waits out its rate limits.

    No redirect is followed: after a rename, that would turn a POST into a GET that succeeds.
    """

    def __init__(
        self,
        api_url: str,
        authorize: Callable[[], Awaitable[Mapping[str, str]]],
        *,
        headers: Mapping[str, str] | None = None,
        pause_for: Callable[[httpx.Response], float | None] = retry_after,
    ) -> None:
        self.api_url = api_url
        self.http = httpx.AsyncClient(
            verify=tls(),
            timeout=TIMEOUT,
            headers={"User-Agent": "forgebot", **(headers or {})},
            limits=httpx.Limits(max_connections=None),
            # A session cookie is a credential too, and would go to any port of the forge's host.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )
        self._authorize = authorize
        self._pause_for = pause_for
        self._paused_until = 0.0

    async def close(self) -> None:
        await self.http.aclose()

    async def send(
        self,
        method: str,
        path: str,
        *,
        credential: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        stream: bool = False,
        root: str | None = None,
        **options: Any,
    ) -> httpx.Response:
        """Send one request and return its answer, whatever the status.

        `credential` replaces the bot's own headers. `root` replaces the API's URL, for what the
        same forge serves elsewhere.
        """
        if (left := self._paused_until - time.monotonic()) > 0:
            raise ForgeUnavailable(f"rate limited for {left:.0f} s more", retry_after=left)
        signed = {**(await self._authorize() if credential is None else credential)}
        if (body := options.pop("json", None)) is not None:
            # In ASCII: Gitea 1.25 garbles a character that straddles the end of its read buffer.
            options["content"] = json.dumps(body, separators=(",", ":"))
            signed["Content-Type"] = "application/json"
        url = (root or self.api_url) + path
        try:
            request = self.http.build_request(
                method, url, headers=signed | {**(headers or {})}, **options
            )
        except (UnicodeEncodeError, httpx.InvalidURL):
            # Their messages quote the text, which may be the token.
            message = "the token or the path has a character or a length that HTTP cannot carry"
            raise ForgeError(f"{method} {self.api_url}: {message}") from None
        try:
            async with waiting_for(describe(request)):
                response = await self.http.send(request, stream=stream)
        except httpx.HTTPError as error:
            raise unreachable(request, error) from None
        except AttributeError as error:
            # anyio asks for the peer of a socket that uvloop has just dropped.
            if error.name != "getpeername":
                raise
            raise unreachable(request, httpx.ReadError("the connection was closed")) from None
        if pause := self._pause_for(response):
            self._paused_until = time.monotonic() + min(pause, LONGEST_PAUSE_SECONDS)
        return response

    async def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send a request, and raise unless the status is 2xx or 304.

        Only methods that are safe to repeat are retried.
        """

        async def once() -> httpx.Response:
            response = await self.send(method, path, **options)
            if await self._is_from_a_proxy(response):
                cause = "no forge answers there; it may be restarting, or its url may be wrong"
                raise ForgeUnavailable(f"{describe(response.request)}: 404; {cause}")
            return self.checked(response)

        # An unanswered write may land on top of a later one, so its caller must hear of it.
        retries = brief_retries(if_in_doubt=method in ("GET", "HEAD"))
        return await (retries(once) if method in _REPEATABLE else once())

    async def _is_from_a_proxy(self, response: httpx.Response) -> bool:
        """Detect a reverse proxy that says 404 to everything while the forge is away."""
        if response.status_code != 404 or "json" in response.headers.get("content-type", ""):
            return False
        return (await self.send("GET", "/user")).status_code in (404, 502, 503)

    async def json(self, method: str, path: str, **options: Any) -> Any:
        return decoded(await self.request(method, path, **options))

    async def chunks(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        """Yield the body of an open stream, after checking its status, and then close it."""
        try:
            async for chunk in self.checked(response).aiter_bytes():
                yield chunk
        except httpx.HTTPError as error:
            raise unreachable(response.request, error) from None
        finally:
            await response.aclose()

    def checked(self, response: httpx.Response) -> httpx.Response:
        """Return a successful answer, or raise the error that its status means."""
        status = response.status_code
        if response.is_success or status == 304:
            return response
        lead = f"{describe(response.request)}: {status}"
        message = "; ".join(filter(None, [lead, _CAUSES.get(status), _error_message(response)]))
        pause = self._pause_for(response)
        if pause is not None or status >= 500 or status in (401, 408):
            wait = min(pause or 0, LONGEST_PAUSE_SECONDS)
            raise ForgeUnavailable(message, status=status, retry_after=wait)
        raise ForgeError(message, status=status)


def decoded(response: httpx.Response) -> Any:
    """Parse an answer's JSON. An empty body gives None."""
    try:
        return response.json() if response.content else None
    except ValueError:
        message = f"{describe(response.request)}: the answer is not JSON; is the URL right?"
        raise ForgeUnavailable(message) from None


async def read_whole(response: httpx.Response, limit: int, too_large: Exception) -> bytes:
    """Read an open stream to its end and close it, or raise `too_large` past `limit` bytes."""
    content = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > limit:
                raise too_large
    except httpx.HTTPError as error:
        raise unreachable(response.request, error) from None
    finally:
        await response.aclose()
    return bytes(content)


def unreachable(request: httpx.Request, error: httpx.HTTPError) -> ForgeUnavailable:
    """Turn a network failure into a `ForgeUnavailable` that holds no credential."""
    # This error quotes the header that it refuses, which may be the token.
    detail = "" if isinstance(error, httpx.LocalProtocolError) else str(error)
    failure = ForgeUnavailable(f"{describe(request)}: {type(error).__name__} {detail}".strip())
    failure.may_act_later = isinstance(error, httpx.ReadTimeout | httpx.WriteTimeout)
    return failure


def describe(request: httpx.Request) -> str:
    """Name a request for an error message, without its query."""
    return f"{request.method} {request.url.netloc.decode()}{request.url.path}"


def _error_message(response: httpx.Response) -> str:
    try:
        return str(response.json()["message"])[:300]
    except (ValueError, LookupError, TypeError, httpx.ResponseNotRead):
        return ""
