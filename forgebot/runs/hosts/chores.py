"""Runs maintenance as a host's agent account, in a session of `forgebot_agents.chores`."""

import asyncio
import json
import secrets
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from aaau.client import Bridge, BridgeError, BridgeRefused
from forgebot.config.hosts import HostSettings
from forgebot.errors import ForgebotError
from forgebot.host import bridge_to

T = TypeVar("T")

PATIENCE_SECONDS = 1800


class ChoreFailed(ForgebotError):
    """The maintenance session could not be started, or was lost."""


class CannotExecute(ChoreFailed):
    """The account cannot run the installed Python, or forgebot's code in it."""


def python_of(host: HostSettings) -> Path:
    return host.python or Path(sys.executable)


async def run(host: HostSettings, kind: str, answer: type[T], **request: Any) -> T:
    """Run one kind of maintenance on a host, and decode its output as `answer`."""
    bridge, session = bridge_to(host), f"upkeep-{secrets.token_hex(6)}"
    command = [str(python_of(host)), "-I", "-m", "forgebot_agents.chores"]
    handover = msgspec.json.encode({"type": kind, **request})
    try:
        await bridge.start(command, id=session, name=f"upkeep:{kind}", handover=handover)
        status = await _exit_status(bridge, session)
        lines = (await _output(bridge, session)).strip().split("\n")
    except BridgeError as error:
        is_program = isinstance(error, BridgeRefused) and error.code == "program"
        raise (CannotExecute if is_program else ChoreFailed)(str(error)) from None
    finally:
        await bridge.close()
    # The terminal also gets the standard error, on which Python may warn as it exits.
    for line in reversed(lines):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(line, type=answer)
    failure = CannotExecute if status in (1, 126, 127) else ChoreFailed
    raise failure(f"the session {session} ended with status {status}: {lines[-1][:500]}")


async def _exit_status(bridge: Bridge, session: str) -> int | None:
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            async for _ in bridge.changes():
                listed = {info.id: info for info in await bridge.sessions()}
                if session not in listed or not listed[session].running:
                    break
    except TimeoutError:
        await bridge.kill(session)
        raise ChoreFailed(f"the session {session} took too long, and was ended") from None
    return listed[session].exit_status if session in listed else None


async def _output(bridge: Bridge, session: str) -> str:
    asciicast = b"".join([piece async for piece in bridge.recording(session)])
    events = map(json.loads, asciicast.splitlines()[1:])
    return "".join(text for _, kind, text in events if kind == "o")
