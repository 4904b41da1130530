"""GitHub's rate limits."""

from contextlib import suppress

import httpx

from forgebot.forges.http import retry_after

FIRST_PAUSE_SECONDS = 60
WRITES_AT_ONCE = 20
"""The size of a burst. With one more each second, that is the 80 a minute that GitHub allows."""


def pause_for(response: httpx.Response, now: float, strikes: int) -> float | None:
    """Return how many seconds to wait after an answer, or None if it is no rate limit.

    `now` is GitHub's time, and `strikes` counts the refusals in a row before this one.
    """
    headers = response.headers
    if response.status_code not in (403, 429) or headers.get("retry-after", "").isdecimal():
        return retry_after(response)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - now, 0) + 1
    if response.status_code == 429 or _mentions_rate_limit(response):
        return float(FIRST_PAUSE_SECONDS << min(strikes, 6))
    return None


def _mentions_rate_limit(response: httpx.Response) -> bool:
    with suppress(httpx.ResponseNotRead):
        return "rate limit" in response.text.lower()
    return False


class WritePace:
    """Spaces writes out so that they stay under GitHub's limit on creating content."""

    def __init__(self) -> None:
        self._rested_at = float("-inf")

    def delay(self, now: float) -> float:
        """Book one write, and say how long it must wait."""
        self._rested_at = max(self._rested_at, now) + 1
        return max(self._rested_at - now - WRITES_AT_ONCE, 0)
