"""Runs a table's `setup` commands, within their time."""

import asyncio
import math
import shlex
from contextlib import aclosing

from forgebot_agents import wire
from forgebot_agents.drivers.process import UNATTENDED, fatal_signal
from forgebot_agents.environments.bench import Workbench
from forgebot_agents.runner.text import duration
from forgebot_agents.runner.transcript import OutputRelay

NOT_FOUND = 127


async def run(bench: Workbench, table: wire.Environment) -> str:
    """Run the commands up to the first that fails, and return its error, or "" if none does.

    The error's first line is a sentence, and the rest is the end of the output. Whatever the
    commands leave running is ended.
    """
    loop, silence = asyncio.get_running_loop(), bench.launch.stall_seconds or math.inf
    deadline = loop.time() + table.timeout_seconds
    shell = bench.new_shell(bench.with_path(UNATTENDED | bench.env, table))

    async def run_one(command: tuple[str, ...], relay: OutputRelay) -> str:
        def heard(data: bytes) -> None:
            if not limit.expired():
                limit.reschedule(min(deadline, loop.time() + silence))
            relay.feed(data)

        try:
            async with asyncio.timeout_at(min(deadline, loop.time() + silence)) as limit:
                status = await shell.run(command, heard)
        except TimeoutError:
            if limit.when() == deadline:
                return f"was ended, since `setup` may take {duration(table.timeout_seconds)}"
            return f"was ended after {duration(silence)} of silence"
        except OSError as error:
            return f"could not be started: {error}"
        return how_it_ended(status) if status else ""

    async with aclosing(shell):
        for command in table.setup:
            bench.transcript.say(f"Running setup: {shlex.join(command)}")
            failure = await run_one(command, relay := OutputRelay(bench.transcript))
            last_lines = relay.close()
            if failure:
                return f"The setup command {quoted(command)} {failure}.\n{last_lines}".strip()
    return ""


def how_it_ended(status: int) -> str:
    if number := fatal_signal(status):
        return f"was ended by signal {number}"
    return f"exited with {status}" + ", as when a program is missing" * (status == NOT_FOUND)


def quoted(command: tuple[str, ...]) -> str:
    """Format a command as one short line of inline code."""
    line = " ".join(shlex.join(command).replace("`", "'").split())
    return f"`{line[:150]}…`" if len(line) > 150 else f"`{line}`"
