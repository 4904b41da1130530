"""Waiting on a condition that nothing announces."""

import asyncio
import time

PATIENCE = 60
REST_PER_WORK, LONGEST_REST = 15, 0.3


def until(condition, what=None, timeout=PATIENCE, pause=0.03):
    """Return the first true value of `condition()`. A costly one is asked less often."""
    deadline = (asked := time.monotonic()) + timeout
    while not (value := condition()):
        now = time.monotonic()
        assert now < deadline, f"gave up waiting for {what or condition}"
        time.sleep(max(pause, min(REST_PER_WORK * (now - asked), LONGEST_REST)))
        asked = time.monotonic()
    return value


async def eventually(condition, what=None, timeout=PATIENCE):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        await asyncio.sleep(0.02)
    return value
