"""Tells a step of the wall clock from time that has really passed."""

import time
from functools import cache
from pathlib import Path

from msgspec import Struct

SMALLEST_JUMP = 3


class Epoch(Struct, frozen=True):
    """When the wall clock says that this boot began. Only a step or a suspend changes that."""

    boot: str = ""
    began: float = 0

    def jump_since(self, earlier: "Epoch") -> float:
        jump = self.began - earlier.began
        return jump if self.boot == earlier.boot and abs(jump) >= SMALLEST_JUMP else 0


def epoch() -> Epoch:
    return reading()[1]


def reading() -> tuple[float, Epoch]:
    """The time and its epoch from one look, so that no step can fall between them."""
    now = time.time()
    return now, Epoch(_boot(), now - time.monotonic())


@cache
def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text()
