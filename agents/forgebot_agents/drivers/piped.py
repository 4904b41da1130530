"""The process handling shared by the protocols that are JSON lines on pipes."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable

from forgebot_agents.drivers.base import Listener, Setting
from forgebot_agents.drivers.fields import Fields, Json
from forgebot_agents.drivers.lifecycle import BuiltInDriver
from forgebot_agents.drivers.process import (
    START_SECONDS,
    AgentProcess,
    describe_exit,
    exit_ending,
    wait_for_event,
)
from forgebot_agents.drivers.reporter import Reporter
from forgebot_agents.wire import Prompt

INTERRUPT_SECONDS = 4
EXIT_SECONDS = 3
STRAY_LINES_SHOWN = 20


class ProtocolClient(ABC):
    """Our side of one JSON-lines protocol: reads and writes messages, and handles no process."""

    def __init__(self, setting: Setting, reporter: Reporter, write: Callable[[Json], None]) -> None:
        self.setting = setting
        self.reporter = reporter
        self.write = write
        self.waiting: list[Prompt] = []
        """Prompts that the agent has not been given."""
        self.has_answered = False
        """Whether the agent has shown that it speaks the protocol."""

    @abstractmethod
    def command(self) -> list[str]:
        """Return the agent's command line, or raise ValueError."""

    def environment(self) -> dict[str, str]:
        return self.setting.env

    def open(self) -> None:  # noqa: B027
        """Begin the protocol's handshake, if it has one, once the agent has started."""

    @abstractmethod
    def send_waiting(self) -> None:
        """Hand over whichever waiting prompts the agent can take now."""

    @abstractmethod
    def receive(self, message: Fields) -> None:
        """Handle one message from the agent."""

    def receive_stray(self, line: str) -> None:  # noqa: B027
        """Handle one of the first lines of output that are not JSON."""

    @property
    @abstractmethod
    def busy(self) -> bool:
        """Whether a turn is under way."""

    @abstractmethod
    def interrupt(self) -> None:
        """Ask the agent to end its turn."""

    @property
    def interrupt_loses_work(self) -> bool:
        """Whether an interrupt now would make the agent forget its turn, so a kill is better."""
        return False

    async def close(self, stderr: str) -> None:  # noqa: B027
        """Report any last usage, or a more exact ending, after the agent has exited."""


class PipedDriver(BuiltInDriver):
    """Runs an agent on pipes, and connects its lines to an instance of `client_type`."""

    client_type: type[ProtocolClient]

    def __init__(self, setting: Setting, listener: Listener) -> None:
        super().__init__(setting, listener)
        self._process = AgentProcess(listener, self._read)
        self._client = self.client_type(setting, self.reporter, self._process.write_json)
        self._opened = False
        self._stray_lines = 0

    def send(self, prompt: Prompt) -> None:
        if self.reporter.accept(prompt):
            self._client.waiting.append(prompt)
            self._send_waiting()

    async def work(self) -> None:
        await self._process.start(self.setting, self._client.command(), self._client.environment())
        self._opened = True
        self._client.open()
        self._send_waiting()
        stopper = asyncio.create_task(self._end_when_stopped())
        try:
            status = await self._process.wait()
        finally:
            stopper.cancel()
            await self._client.close(str(self._process.errors))
        detail = describe_exit(self.setting.program, status, str(self._process.errors))
        self.reporter.end(exit_ending(status, self._client.has_answered), detail)

    async def _end_when_stopped(self) -> None:
        """End the agent at a stop, or if it never answers: first gently, then by force."""
        if not await wait_for_event(START_SECONDS, self.stopped) and not self._client.has_answered:
            silence = f"{self.setting.program} did not answer in {START_SECONDS} seconds"
            self.reporter.end("launch", f"{silence}\n{self._process.errors}".strip())
        await self.stopped.wait()
        if self._client.interrupt_loses_work:
            self._process.kill()
        elif self._client.busy:
            self._client.interrupt()
            # The turn's last message carries its usage.
            deadline = asyncio.get_running_loop().time() + INTERRUPT_SECONDS
            while self._client.busy and asyncio.get_running_loop().time() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        self._process.close_input()
        await self._process.end(EXIT_SECONDS if self._client.has_answered else 0)

    def _send_waiting(self) -> None:
        if self._opened and self._client.waiting and not self.reporter.closed:
            self._client.send_waiting()

    def _read(self, lines: list[str]) -> None:
        for line in lines:
            if (message := Fields.parse(line)) is not None:
                self._client.receive(message)
                self._send_waiting()
            elif line.strip() and self._stray_lines < STRAY_LINES_SHOWN:
                self._stray_lines += 1
                self.reporter.show("notice", line)
                self._client.receive_stray(line)
