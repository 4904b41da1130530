"""What the agents without a protocol share: prompts wait, and then make one turn together."""

import asyncio
from abc import abstractmethod

from forgebot_agents.drivers import exits
from forgebot_agents.drivers.arguments import fill
from forgebot_agents.drivers.base import Driver, Listener, Setting
from forgebot_agents.drivers.ledger import Ledger
from forgebot_agents.wire import Prompt


class TurnByTurnDriver(Driver):
    def __init__(self, setting: Setting, listener: Listener) -> None:
        super().__init__(setting, listener)
        self.ledger = Ledger(setting.profile, listener)
        self.waiting: list[Prompt] = []
        self.stopped = asyncio.Event()
        self.news = asyncio.Event()
        self._running = asyncio.Lock()

    @abstractmethod
    async def work(self) -> None:
        """Run turns until the ledger is over. OSError or ValueError means that none can start."""

    async def run(self) -> None:
        async with self._running:
            try:
                if not self.ledger.over:
                    await self.work()
            except (OSError, ValueError) as error:
                self.ledger.end("launch", exits.describe_refusal(self.setting.program, error))

    def send(self, prompt: Prompt) -> None:
        if self.ledger.admit(prompt):
            self.waiting.append(prompt)
            self.news.set()

    async def stop(self) -> None:
        self.ledger.over = True
        self.stopped.set()
        self.news.set()
        async with self._running:
            pass

    async def next_prompts(self) -> list[Prompt]:
        """All that wait, once there are any. None at all when the attempt is over."""
        while not (self.waiting or self.ledger.over):
            self.news.clear()
            await self.news.wait()
        prompts, self.waiting = self.waiting, []
        return [] if self.ledger.over else prompts

    def interactive(self) -> list[str] | None:
        return fill(self.setting.profile.interactive, self.setting) or None
