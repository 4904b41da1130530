"""Waiting on a condition that nothing announces."""

import asyncio
import time

PATIENCE = 60


def until(condition, what=None, timeout=PATIENCE, pause=0.03):
    """Return the first true value of `condition()`. One that is costly wants a longer `pause`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(pause)
    return value


async def eventually(condition, what=None, timeout=PATIENCE):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        await asyncio.sleep(0.02)
    return value
