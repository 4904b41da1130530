"""Any program as an agent: the prompt goes in, the answer comes out, one process for each turn."""

import asyncio
import io
import os
import tempfile
from asyncio.subprocess import DEVNULL
from pathlib import Path
from typing import IO

from forgebot_agents.drivers import exits, limits
from forgebot_agents.drivers.arguments import fill
from forgebot_agents.drivers.base import Listener, Setting
from forgebot_agents.drivers.child import Child
from forgebot_agents.drivers.lines import Tail
from forgebot_agents.drivers.texts import joined
from forgebot_agents.drivers.turns import TurnByTurnDriver
from forgebot_agents.wire import MAX_ANSWER_CHARACTERS, Prompt

PROMPT_FILE = "{prompt_file}"


class CommandDriver(TurnByTurnDriver):
    remembers = False

    def __init__(self, setting: Setting, listener: Listener) -> None:
        super().__init__(setting, listener)
        self._answer = io.StringIO()

    async def work(self) -> None:
        while prompts := await self.next_prompts():
            with tempfile.TemporaryDirectory(
                dir=self.setting.scratch, ignore_cleanup_errors=True
            ) as folder:
                await self._turn(prompts, Path(folder, "prompt.md"))

    async def _turn(self, prompts: list[Prompt], path: Path) -> None:
        self._answer = io.StringIO()
        child, command = (
            Child(self.listener, self._output, self._remark),
            self.setting.profile.command,
        )
        # A file, unlike a pipe, does not mind how much of it is read.
        with _saved(path, joined(prompts)) as file:
            stdin = DEVNULL if any(PROMPT_FILE in word for word in command) else file
            filled = fill(command, self.setting, prompt_file=str(path))
            await child.start(self.setting, filled, self.setting.env, stdin)
        self.ledger.take(*prompts)
        self._conclude(prompts, await self._follow(child), str(child.errors))

    async def _follow(self, child: Child) -> int:
        async def end_when_stopped() -> None:
            await self.stopped.wait()
            await child.end()

        stopper = asyncio.create_task(end_when_stopped())
        try:
            return await child.wait()
        finally:
            stopper.cancel()

    def _output(self, line: str) -> None:
        self.ledger.show("text", line)
        if self._answer.tell() < MAX_ANSWER_CHARACTERS:
            self._answer.write(line + "\n")

    def _remark(self, line: str) -> None:
        self.ledger.show("notice", line)

    def _conclude(self, prompts: list[Prompt], status: int, errors: str) -> None:
        if self.ledger.over:
            return  # A program that exits with 0 when told to stop has not done the work.
        answer = self._answer.getvalue().strip("\n")
        detail = exits.describe_exit(self.setting.program, status, errors or self._last_words())
        if status == 0:
            self.ledger.complete(prompts, answer)
        elif status == os.EX_TEMPFAIL:
            self.ledger.fail(detail, known="unavailable")
        elif exits.fatal_signal(status):
            self.ledger.end("crash", detail)
        elif errors.startswith("bwrap: "):
            self.ledger.end("launch", detail)
        elif limits.matches(errors, self.setting.profile.limit_patterns):
            self.ledger.fail(detail, known="usage_limit")
        else:
            self.ledger.end("failure", detail)

    def _last_words(self) -> str:
        tail = Tail()
        tail.feed(self._answer.getvalue().encode())
        return str(tail)


def _saved(path: Path, text: str) -> IO[bytes]:
    file = path.open("x+b")
    file.write(text.encode(errors="replace"))
    file.seek(0)
    return file
