"""The starting and stopping that the built-in drivers share."""

import asyncio
from abc import abstractmethod

from forgebot_agents.drivers.base import Driver, Listener, Setting
from forgebot_agents.drivers.process import describe_start_error, fill_command
from forgebot_agents.drivers.reporter import Reporter
from forgebot_agents.wire import Prompt


class BuiltInDriver(Driver):
    """Runs `work` once, and makes `stop` wait for it. Override `work` and `send`."""

    def __init__(self, setting: Setting, listener: Listener) -> None:
        super().__init__(setting, listener)
        self.reporter = Reporter(setting.profile, listener)
        self.stopped = asyncio.Event()
        self.wake = asyncio.Event()
        """Set at a stop, and by whatever else `work` should wake for."""
        self._running = asyncio.Lock()

    @abstractmethod
    async def work(self) -> None:
        """Run turns until the reporter is closed. Raise OSError or ValueError if none can start."""

    async def run(self) -> None:
        async with self._running:
            try:
                if not self.reporter.closed:
                    await self.work()
            except (OSError, ValueError) as error:
                self.reporter.end("launch", describe_start_error(self.setting.program, error))

    async def stop(self) -> None:
        self.reporter.closed = True
        self.stopped.set()
        self.wake.set()
        async with self._running:
            pass


class TurnByTurnDriver(BuiltInDriver):
    """Queues prompts during a turn, and makes one next turn of them. Override `work`."""

    def __init__(self, setting: Setting, listener: Listener) -> None:
        super().__init__(setting, listener)
        self.waiting: list[Prompt] = []

    def send(self, prompt: Prompt) -> None:
        if self.reporter.accept(prompt):
            self.waiting.append(prompt)
            self.wake.set()

    async def next_prompts(self) -> list[Prompt]:
        """Wait for prompts and return all of them, or an empty list once the attempt is over."""
        while not (self.waiting or self.reporter.closed):
            self.wake.clear()
            await self.wake.wait()
        prompts, self.waiting = self.waiting, []
        return [] if self.reporter.closed else prompts

    def interactive(self) -> list[str] | None:
        return fill_command(self.setting.profile.interactive, self.setting) or None
