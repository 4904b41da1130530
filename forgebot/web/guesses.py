"""Counts wrong tokens, a minute at a time."""

from collections import Counter

WINDOW_SECONDS = 60
PER_ADDRESS = 20
IN_ALL = 500
"""Addresses are cheap, and a program on this machine can claim any."""


class Guesses:
    def __init__(self) -> None:
        self._wrong: Counter[str] = Counter()
        self._until = 0.0

    def seconds_to_wait(self, address: str, now: float) -> float:
        spent = self._wrong[address] >= PER_ADDRESS or self._wrong.total() >= IN_ALL
        return max(self._until - now, 0) if spent else 0

    def count(self, address: str, now: float) -> None:
        if now >= self._until:
            self._wrong.clear()
            self._until = now + WINDOW_SECONDS
        self._wrong[address] += 1
