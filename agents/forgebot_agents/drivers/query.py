"""One question to an agent that speaks JSON-RPC, in a process of its own."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from forgebot_agents.drivers.base import Driver
from forgebot_agents.drivers.child import Child
from forgebot_agents.drivers.fields import Fields

QUERY_SECONDS = 60


async def ask(
    driver: Driver, command: Sequence[str], env: dict[str, str], *calls: tuple[str, dict[str, Any]]
) -> Fields:
    """Make the calls in turn, and give the last one's result. It is empty if anything fails."""
    results: list[Fields] = []

    def call_next() -> None:
        if len(results) == len(calls):
            child.close_input()
            return
        method, params = calls[len(results)]
        request = {"jsonrpc": "2.0", "id": len(results), "method": method, "params": params}
        child.write(json.dumps(request).encode() + b"\n")

    def read(line: str) -> None:
        reply = Fields.parse(line) or Fields()
        if reply["id"].number == len(results) < len(calls) and not reply["method"]:
            results.append(reply["result"])
            call_next()

    child = Child(driver.listener, read)
    with suppress(OSError, ValueError):
        await child.start(driver.setting, command, env)
        call_next()
        await asyncio.gather(child.wait(), child.end(QUERY_SECONDS))
    return results[-1] if len(results) == len(calls) else Fields()
