"""Slows the guessing of tokens, by counting wrong ones a minute at a time."""

import math
import time
from collections import Counter

import structlog
from starlette.exceptions import HTTPException
from starlette.requests import Request

log = structlog.get_logger()

WINDOW_SECONDS = 60
PER_ADDRESS = 20
IN_ALL = 500
"""The limit for all addresses together, since a program on this machine can claim any."""
UNGUESSABLE = 32
"""A token this long is never locked out, so a stranger's guesses cannot shut the operator out."""


class Guesses:
    """Counts wrong tokens by address, and refuses further tries once there are too many."""

    def __init__(self) -> None:
        self._wrong: Counter[str] = Counter()
        self._until = 0.0

    def vet(self, request: Request, token: str, *, is_right: bool) -> None:
        """Refuse a request whose address is locked out, and count its token if that is wrong."""
        if is_right and len(token) >= UNGUESSABLE:
            return
        address, now = request.client.host if request.client else "", time.monotonic()
        if wait := math.ceil(self.seconds_to_wait(address, now)):
            text = f"Too many wrong tokens. Try again in {wait} s."
            raise HTTPException(429, text, {"Retry-After": str(wait)})
        if not is_right:
            self.count(address, now)
            log.warning("wrong token", address=address)

    def seconds_to_wait(self, address: str, now: float) -> float:
        spent = self._wrong[address] >= PER_ADDRESS or self._wrong.total() >= IN_ALL
        return max(self._until - now, 0) if spent else 0

    def count(self, address: str, now: float) -> None:
        if now >= self._until:
            self._wrong.clear()
            self._until = now + WINDOW_SECONDS
        self._wrong[address] += 1
