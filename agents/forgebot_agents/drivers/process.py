"""Starts and ends an agent's process, and describes how it exited."""

import asyncio
import json
import os
import signal
from asyncio.subprocess import PIPE
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import IO, cast

from forgebot_agents.drivers.base import Listener, Setting
from forgebot_agents.drivers.fields import Json
from forgebot_agents.drivers.lines import MAX_LINE_BYTES, Lines, Tail
from forgebot_agents.wire import Ending

START_SECONDS = 120
SIGNAL_GRACE_SECONDS = 2
DRAIN_SECONDS = 1

UNATTENDED = {
    **dict.fromkeys(("GIT_EDITOR", "EDITOR", "VISUAL"), "true"),
    **dict.fromkeys(("GIT_PAGER", "PAGER", "MANPAGER", "SYSTEMD_PAGER"), "cat"),
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    # This refuses a passphrase, a password and an unknown host, and leaves ssh's config alone.
    "SSH_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "force",
    "DEBIAN_FRONTEND": "noninteractive",
    "npm_config_yes": "true",
    "COREPACK_ENABLE_DOWNLOAD_PROMPT": "0",
    "PIP_NO_INPUT": "1",
    "POETRY_NO_INTERACTION": "1",
    "CONDA_ALWAYS_YES": "true",
    "COMPOSER_NO_INTERACTION": "1",
    "GH_PROMPT_DISABLED": "1",
    "TF_INPUT": "0",
}
"""Defaults that keep common tools from waiting for a person. A takeover does not get them.

`CI` is not among them, since it also changes what builds and installs do.
"""


class AgentProcess(asyncio.SubprocessProtocol):
    """An agent's process on pipes, whose lines of output go to callbacks.

    Output is handled as it is read, so a flood waits in the pipe rather than in memory.
    """

    def __init__(
        self,
        listener: Listener,
        on_output: Callable[[list[str]], None],
        on_error: Callable[[list[str]], None] = lambda lines: None,
        on_skipped_output: Callable[[], None] = lambda: None,
    ) -> None:
        self.errors = Tail()
        self._listener = listener
        self._open = {
            1: Lines(on_output, lambda: self._skipped(on_skipped_output)),
            2: Lines(on_error, self._skipped),
        }
        self._transport: asyncio.SubprocessTransport | None = None
        self._exited = asyncio.Event()
        self._drained = asyncio.Event()

    async def start(
        self,
        setting: Setting,
        command: Sequence[str],
        env: Mapping[str, str],
        stdin: IO[bytes] | int = PIPE,
    ) -> None:
        """Start the command in the sandbox. Raises OSError or ValueError if it cannot be run."""
        await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            *setting.confine(command),
            stdin=stdin,
            stdout=PIPE,
            stderr=PIPE,
            cwd=setting.workspace,
            env={**UNATTENDED, **env},
            # Away from the run's terminal, and in a group that can be ended as one.
            start_new_session=True,
        )

    def write_json(self, message: Json) -> None:
        pipe = self._input()
        # An agent that has left so much unread is past hearing anything.
        if pipe and not pipe.is_closing() and pipe.get_write_buffer_size() < MAX_LINE_BYTES:
            pipe.write(json.dumps(message).encode() + b"\n")

    def close_input(self) -> None:
        if pipe := self._input():
            pipe.close()

    async def wait(self) -> int:
        """Wait for the process itself, end what it left behind, and give its exit status."""
        assert self._transport
        try:
            await self._exited.wait()
            self.kill()
            # A child that left the group may hold the pipes open for ever.
            await wait_for_event(DRAIN_SECONDS, self._drained)
        finally:
            if not self._exited.is_set():
                self.kill()
            for descriptor in list(self._open):
                self.pipe_connection_lost(descriptor, None)
            if (pipe := self._input()) and pipe.get_write_buffer_size():
                pipe.abort()
            self._transport.close()
        return cast(int, self._transport.get_returncode())

    async def end(self, grace: float = 0) -> None:
        """Give the process `grace` seconds to exit, then send SIGTERM, then SIGKILL."""
        for seconds, number in ((grace, signal.SIGTERM), (SIGNAL_GRACE_SECONDS, signal.SIGKILL)):
            if await wait_for_event(seconds, self._exited):
                return
            self._signal(number)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._listener.alive()
        if fd == 2:
            self.errors.feed(data)
        if lines := self._open.get(fd):
            lines.feed(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if lines := self._open.pop(fd, None):
            lines.close()
        if not self._open:
            self._drained.set()

    def process_exited(self) -> None:
        self._exited.set()

    def _input(self) -> asyncio.WriteTransport | None:
        pipe = self._transport.get_pipe_transport(0) if self._transport else None
        return cast(asyncio.WriteTransport | None, pipe)

    def _signal(self, number: int) -> None:
        if self._transport:
            signal_group(self._transport.get_pid(), number)

    def _skipped(self, also: Callable[[], None] = lambda: None) -> None:
        also()
        self._listener.show("notice", f"Skipped a line of more than {MAX_LINE_BYTES >> 20} MiB.")


def signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


async def wait_for_event(seconds: float, event: asyncio.Event) -> bool:
    """Wait at most `seconds` for an event, and return whether it is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def fatal_signal(status: int) -> int | None:
    """Return the signal behind an exit status. Bubblewrap and shells pass it on as 128 + N."""
    number = -status if status < 0 else status - 128
    return number if 0 < number < signal.NSIG else None


def exit_ending(status: int, began: bool) -> Ending:
    """Classify an unexpected exit as a crash, or as a program that cannot start.

    One that was killed while it started counts as a crash, since it may well start the next time.
    """
    return "crash" if began or fatal_signal(status) else "launch"


def describe_exit(program: str, status: int, stderr: str) -> str:
    if number := fatal_signal(status):
        summary = f"{program} was ended by signal {number} ({signal.strsignal(number)})"
    else:
        summary = f"{program} exited with status {status}"
    return f"{summary}:\n{stderr}" if stderr else summary


def describe_start_error(program: str, error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return f"{program} was not found on the agent account's path"
    return f"{program} cannot be started: {error}"


def fill_command(command: Iterable[str], setting: Setting, **more: str) -> list[str]:
    """Put values in a configured command. An argument whose value is not set is left out."""
    values = {"model": setting.profile.model, "effort": setting.profile.effort}
    values |= {"conversation": setting.conversation, **more}
    filled = []
    for word in command:
        used = {name: value for name, value in values.items() if f"{{{name}}}" in word}
        for name, value in used.items():
            word = word.replace(f"{{{name}}}", value or "")
        if all(used.values()):
            filled.append(word)
    return filled
