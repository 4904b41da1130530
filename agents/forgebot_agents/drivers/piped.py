"""The process handling shared by the protocols that are JSON lines on pipes."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from forgebot_agents.drivers import exits
from forgebot_agents.drivers.base import Driver, Listener, Setting
from forgebot_agents.drivers.child import START_SECONDS, Child, within
from forgebot_agents.drivers.fields import Fields
from forgebot_agents.drivers.ledger import Ledger
from forgebot_agents.wire import Prompt

Json = dict[str, Any]

INTERRUPT_SECONDS = 4
EXIT_SECONDS = 3
STRAY_LINES_SHOWN = 20


class CannotLaunch(Exception):
    """The agent cannot run as this attempt needs it to."""


class Dialogue(ABC):
    """Our side of one protocol. It sees messages and writes messages, and knows no process."""

    def __init__(self, setting: Setting, ledger: Ledger, write: Callable[[Json], None]) -> None:
        self.setting = setting
        self.ledger = ledger
        self.write = write
        self.waiting: list[Prompt] = []
        """Prompts that the agent has not been given."""
        self.spoken = False
        """Whether the agent has shown that it speaks the protocol."""

    @abstractmethod
    def command(self) -> list[str]:
        """The agent's command line. It may raise CannotLaunch."""

    def environment(self) -> dict[str, str]:
        return self.setting.env

    @abstractmethod
    def open(self) -> None:
        """The agent has started."""

    @abstractmethod
    def advance(self) -> None:
        """Hand over whichever waiting prompts the agent can take now."""

    @abstractmethod
    def receive(self, message: Fields) -> None: ...

    def overhear(self, line: str) -> None:  # noqa: B027
        """A line of the agent's standard error."""

    @property
    @abstractmethod
    def busy(self) -> bool:
        """Whether a turn is under way."""

    @abstractmethod
    def interrupt(self) -> None: ...

    @property
    def better_killed(self) -> bool:
        """Whether an interrupt, just now, would make the agent forget its work."""
        return False

    async def close(self, last_words: str) -> None:  # noqa: B027
        """The agent has exited. This is the last chance to report usage, or a better ending."""


class PipedDriver(Driver):
    dialogue_type: type[Dialogue]

    def __init__(self, setting: Setting, listener: Listener) -> None:
        super().__init__(setting, listener)
        self._ledger = Ledger(setting.profile, listener)
        self._dialogue = self.dialogue_type(setting, self._ledger, self._write)
        self._child = Child(listener, self._read, self._dialogue.overhear)
        self._running = asyncio.Lock()
        self._opened = False
        self._stopped = asyncio.Event()
        self._stray_lines = 0

    async def run(self) -> None:
        async with self._running:
            if not self._ledger.over and await self._start():
                await self._follow()

    def send(self, prompt: Prompt) -> None:
        if self._ledger.admit(prompt):
            self._dialogue.waiting.append(prompt)
            self._advance()

    async def stop(self) -> None:
        self._ledger.over = True
        self._stopped.set()
        async with self._running:
            pass

    async def _start(self) -> bool:
        dialogue = self._dialogue
        try:
            await self._child.start(self.setting, dialogue.command(), dialogue.environment())
        except CannotLaunch as error:
            self._ledger.end("launch", str(error))
        except (OSError, ValueError) as error:
            self._ledger.end("launch", exits.describe_refusal(self.setting.program, error))
        else:
            self._opened = True
        return self._opened

    async def _follow(self) -> None:
        self._dialogue.open()
        self._advance()
        stopper = asyncio.create_task(self._wind_down())
        try:
            status = await self._child.wait()
        finally:
            stopper.cancel()
            await self._dialogue.close(str(self._child.errors))
        detail = exits.describe_exit(self.setting.program, status, str(self._child.errors))
        self._ledger.end(exits.ending(status, self._dialogue.spoken), detail)

    async def _wind_down(self) -> None:
        if not await within(START_SECONDS, self._stopped) and not self._dialogue.spoken:
            silence = f"{self.setting.program} did not answer in {START_SECONDS} seconds"
            self._ledger.end("launch", f"{silence}\n{self._child.errors}".strip())
        await self._stopped.wait()
        if self._dialogue.better_killed:
            self._child.kill()
        elif self._dialogue.busy:
            self._dialogue.interrupt()
            # The turn's last message carries its usage.
            deadline = asyncio.get_running_loop().time() + INTERRUPT_SECONDS
            while self._dialogue.busy and asyncio.get_running_loop().time() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        self._child.close_input()
        await self._child.end(EXIT_SECONDS if self._dialogue.spoken else 0)

    def _advance(self) -> None:
        if self._opened and self._dialogue.waiting and not self._ledger.over:
            self._dialogue.advance()

    def _write(self, message: Json) -> None:
        self._child.write(json.dumps(message).encode() + b"\n")

    def _read(self, line: str) -> None:
        if (message := Fields.parse(line)) is not None:
            self._dialogue.receive(message)
            self._advance()
        elif line.strip() and self._stray_lines < STRAY_LINES_SHOWN:
            self._stray_lines += 1
            self._ledger.show("notice", line)
