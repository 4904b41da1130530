"""Detects changes to the system clock, so that they do not affect timeouts."""

import time
from functools import cache
from pathlib import Path

from msgspec import Struct

SMALLEST_JUMP = 3


class Epoch(Struct, frozen=True):
    """The time at which this machine booted, according to the system clock.

    It moves only when the clock is set or the machine is suspended.
    """

    boot: str = ""
    began: float = 0

    def jump_since(self, earlier: "Epoch") -> float:
        """Return the seconds by which the clock was moved since `earlier`, or 0 after a reboot."""
        jump = self.began - earlier.began
        return jump if self.boot == earlier.boot and abs(jump) >= SMALLEST_JUMP else 0


def epoch() -> Epoch:
    """Return the current epoch."""
    return reading()[1]


def reading() -> tuple[float, Epoch]:
    """Return the time and its epoch from one reading, so that no jump can fall between them."""
    now = time.time()
    return now, Epoch(_boot(), now - time.monotonic())


@cache
def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text()
