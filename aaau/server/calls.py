"""Serves the calls of `aaau.client`. They name sessions by exact id, never by a prefix."""

import asyncio
import os
from collections.abc import Mapping

import msgspec

from aaau import wire
from aaau.errors import BridgeRefused
from aaau.server.channel import Channel
from aaau.server.sessions import Sessions

_REQUEST_SECONDS = 60


async def serve(channel: Channel, sessions: Sessions, tunnels: Mapping[str, int]) -> int:
    """Read one request from the channel, answer it, and return the exit status."""
    request, handover = await _read(channel)
    person = channel.person
    match request:
        case wire.Start():
            _reply(channel, await sessions.start_once(person, request, handover))
        case wire.ListSessions():
            _reply(channel, sessions.list_recent())
        case wire.Kill(id):
            await sessions.kill(person, id)
            _reply(channel)
        case wire.Alias(id, aliases):
            sessions.alias(person, id, aliases)
            _reply(channel)
        case wire.GetScreen(id):
            _reply(channel, await sessions.screen(id))
        case wire.GetRecording(id):
            await send_recording(channel, sessions, id)
        case wire.GetTunnel():
            person.check_may_start()
            if person.name not in tunnels:
                advice = f"set `tunnels = {{ {person.name} = PORT }}` in the server's settings"
                raise BridgeRefused("forbidden", f"{person.name} has no tunnel: {advice}")
            _reply(channel, tunnels[person.name])
        case wire.WatchChanges():
            _reply(channel)
            async for _ in sessions.changes():
                await channel.send(b"\n")
    return 0


def refuse(channel: Channel, error: BridgeRefused) -> None:
    channel.write(msgspec.json.encode(wire.Reply(refusal=(error.code, str(error)))) + b"\n")


async def send_recording(channel: Channel, sessions: Sessions, id: str) -> None:
    """Send a session's recording as far as it goes now, in whole lines."""
    with await sessions.open_recording(channel.person, id) as file:
        if channel.is_call:
            _reply(channel)
        end = os.fstat(file.fileno()).st_size
        while file.tell() < end and (lines := file.readlines(2**17)):
            await channel.send(b"".join(line for line in lines if line.endswith(b"\n")))


def _reply(channel: Channel, value: object = None) -> None:
    channel.write(msgspec.json.encode({"value": value}) + b"\n")


async def _read(channel: Channel) -> tuple[wire.Request, bytes]:
    """Read a request and the handover that follows it, within the limits on size and time."""
    received, done = bytearray(), asyncio.Event()
    limit = wire.MAX_REQUEST_BYTES if channel.person.may_start else 2**16

    def collect(data: bytes) -> None:
        if not done.is_set():
            received.extend(data)
        if not data or len(received) > limit:
            done.set()

    channel.listen(collect)
    try:
        await asyncio.wait_for(done.wait(), _REQUEST_SECONDS)
    except TimeoutError:
        raise BridgeRefused("invalid", "the request never ended") from None
    if len(received) > limit:
        channel.person.check_may_start()
        raise BridgeRefused("invalid", f"a request may take up {limit // 2**20} MiB")
    line, _, handover = bytes(received).partition(b"\n")
    received.clear()
    try:
        return msgspec.json.decode(line, type=wire.Request), handover
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BridgeRefused("invalid", f"the request is malformed: {error}") from None
