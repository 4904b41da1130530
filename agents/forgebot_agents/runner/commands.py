"""Runs commands with no agent: a repository's `setup` and `teardown`, and the gateway's checks."""

import shlex
import time
from collections.abc import AsyncIterator, Callable, Sequence

from forgebot_agents.errors import SetupError
from forgebot_agents.runner.transcript import OutputRelay, Transcript
from forgebot_agents.shell import Shell
from forgebot_agents.wire import MAX_ANSWER_CHARACTERS, Execute, Executed

CANNOT_RUN = 126


class Hooks:
    """Runs a repository's `setup` and `teardown`. They share a shell, so a server can live between
    them.
    """

    def __init__(self, shell: Shell, require: Callable[[str], None], transcript: Transcript):
        self.shell = shell
        self._require, self._transcript = require, transcript

    async def run(self, name: str, command: Sequence[str]) -> None:
        """Run the command, if there is one, and show its output. Raises SetupError if it fails."""
        if not command:
            return
        self._transcript.say(f"Running {name}: {shlex.join(command)}")
        relay = OutputRelay(self._transcript)
        try:
            self._require(command[0])
            status = await self.shell.run(command, relay.feed)
        except FileNotFoundError:
            raise SetupError(f"The {name} program `{command[0]}` was not found.") from None
        except OSError as error:
            raise SetupError(f"The {name} command could not be started: {error}") from error
        last_lines = relay.close()
        if status:
            summary = f"The {name} command `{shlex.join(command)}` exited with {status}."
            raise SetupError(f"{summary}\n{last_lines}".strip())


async def execute(order: Execute, shell: Shell, transcript: Transcript) -> AsyncIterator[Executed]:
    """Run the commands up to the first that fails, and yield each result.

    The runner runs them itself, so that no agent has a say in the result.
    """
    for command in order.commands:
        transcript.heading(shlex.join(command))
        result = await _run(command, shell, OutputRelay(transcript), order)
        transcript.say(f"It exited with {result.status}")
        yield result
        if result.status:
            return


async def _run(
    command: Sequence[str], shell: Shell, relay: OutputRelay, order: Execute
) -> Executed:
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
