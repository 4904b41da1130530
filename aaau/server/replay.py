"""Plays a recording: at its own pace on a terminal, and all at once into a pipe."""

import asyncio
import math
import os
from contextlib import suppress

import msgspec

from aaau.errors import BridgeRefused
from aaau.server.channel import Channel
from aaau.server.sessions import Sessions
from aaau.terminal.emulator import Size, scroll_clear
from aaau.terminal.keys import DetachKey
from aaau.terminal.modes import RESET
from aaau.terminal.pastes import CTRL_C
from aaau.wire import SessionInfo

LONGEST_PAUSE_SECONDS = 2
_STOP_KEYS = (b"q", b"\x1b[113u", *CTRL_C)
_decode_event = msgspec.json.Decoder(tuple[float, str, str]).decode


def parse_speed(text: str) -> float:
    with suppress(ValueError):
        if 0 < (speed := float(text)) < math.inf:
            return speed
    raise BridgeRefused("invalid", "--speed takes a number above 0, such as 2 or 0.5")


async def play(channel: Channel, sessions: Sessions, info: SessionInfo, speed: float) -> None:
    """Send a recording's output to the channel until it ends or the viewer presses a stop key."""
    stopped, detach_key = asyncio.Event(), DetachKey()

    def on_key(data: bytes) -> None:
        if detach_key.feed(data)[1] or any(key in data for key in _STOP_KEYS):
            stopped.set()

    with await sessions.open_recording(channel.person, info.id) as file:
        if window := channel.window:
            channel.listen(on_key)
            channel.write(scroll_clear(window))
        clock = asyncio.get_running_loop().time
        end, previous, due = os.fstat(file.fileno()).st_size, 0.0, clock()
        file.readline()
        while file.tell() < end and not stopped.is_set():
            try:
                at, kind, text = _decode_event(file.readline())
            except msgspec.DecodeError:
                break  # A crash cut the last line short.
            due += min(at - previous, LONGEST_PAUSE_SECONDS) / speed
            previous = at
            if window and due > clock():
                with suppress(TimeoutError):
                    await asyncio.wait_for(stopped.wait(), due - clock())
            if kind == "o" and not stopped.is_set():
                await channel.send(text.encode())
            elif kind == "m":
                channel.say(text)
    if window:
        channel.write(RESET + b"\r\n")
        size = Size(info.columns, info.rows)
        sizes = "" if window.holds(size) else f"; it was {size}, and your window is {window}"
        channel.say(f"end of the replay of {info.id}{sizes}")
