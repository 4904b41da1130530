"""Commands that the runner runs itself, so that no agent has a say in their result."""

import shlex
import time
from collections.abc import AsyncIterator, Sequence

from forgebot_agents.runner.transcript import Relay, Transcript
from forgebot_agents.shell import Shell
from forgebot_agents.wire import MAX_ANSWER_CHARACTERS, Execute, Executed

CANNOT_RUN = 126


async def execute(order: Execute, shell: Shell, transcript: Transcript) -> AsyncIterator[Executed]:
    for command in order.commands:
        transcript.heading(shlex.join(command))
        result = await _run(command, shell, Relay(transcript), order)
        transcript.say(f"It exited with {result.status}")
        yield result
        if result.status:
            return


async def _run(command: Sequence[str], shell: Shell, relay: Relay, order: Execute) -> Executed:
    began, output = time.monotonic(), bytearray()

    def capture(data: bytes) -> None:
        output.extend(data[: MAX_ANSWER_CHARACTERS + 1 - len(output)])

    try:
        stdout, stderr = (capture, relay.feed) if order.captures else (relay.feed, None)
        status = await shell.run(command, stdout, stderr, given=order.input)
    except (OSError, ValueError) as error:
        status = CANNOT_RUN
        relay.feed(f"It could not be started: {error}\n".encode())
    if len(output) > MAX_ANSWER_CHARACTERS:
        status, output = status or 1, bytearray()
        relay.feed(f"It printed more than {MAX_ANSWER_CHARACTERS:,} bytes.\n".encode())
    return Executed(
        status=status,
        seconds=time.monotonic() - began,
        detail=relay.close(),
        text=output.decode(errors="replace"),
    )
