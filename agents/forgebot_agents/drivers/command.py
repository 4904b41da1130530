"""The driver that runs any program as an agent."""

import asyncio
import os
import time
import uuid
from asyncio.subprocess import DEVNULL
from contextlib import suppress
from functools import partial
from pathlib import Path

from forgebot_agents.drivers import limits
from forgebot_agents.drivers.answers import Answer
from forgebot_agents.drivers.base import Activity, Listener, Setting
from forgebot_agents.drivers.lifecycle import TurnByTurnDriver
from forgebot_agents.drivers.lines import MAX_LINE_BYTES, Tail
from forgebot_agents.drivers.process import AgentProcess, describe_exit, fatal_signal, fill_command
from forgebot_agents.drivers.texts import joined
from forgebot_agents.wire import Prompt

PROMPT_FILE = "{prompt_file}"
SHOWN_PER_SECOND = 200_000
"""How many characters of output the transcript gets. Showing more would slow the program down."""


class CommandDriver(TurnByTurnDriver):
    """Starts the program for each turn, with the prompt as input and its output as the answer."""

    remembers = False

    def __init__(self, setting: Setting, listener: Listener) -> None:
        super().__init__(setting, listener)
        self._answer = Answer()
        self._second = self._shown = 0

    async def work(self) -> None:
        while prompts := await self.next_prompts():
            # A new file and no subfolder, since the agent could put a link in the place of either.
            path = self.setting.scratch / f"prompt-{uuid.uuid4().hex}.md"
            try:
                await self._turn(prompts, path)
            finally:
                with suppress(OSError):
                    path.unlink()

    async def _turn(self, prompts: list[Prompt], path: Path) -> None:
        self._answer = Answer()
        errors = partial(self._show, "notice")
        process = AgentProcess(self.listener, self._output, errors, self._skipped)
        command = self.setting.profile.command
        # A file, unlike a pipe, does not mind how much of it is read.
        with path.open("x+b") as file:
            file.write(joined(prompts).encode(errors="replace"))
            file.seek(0)
            stdin = DEVNULL if any(PROMPT_FILE in word for word in command) else file
            filled = fill_command(command, self.setting, prompt_file=str(path))
            await process.start(self.setting, filled, self.setting.env, stdin)
        self.reporter.take(*prompts)
        self._conclude(prompts, await self._follow(process), str(process.errors))

    async def _follow(self, process: AgentProcess) -> int:
        async def end_when_stopped() -> None:
            await self.stopped.wait()
            await process.end()

        stopper = asyncio.create_task(end_when_stopped())
        try:
            return await process.wait()
        finally:
            stopper.cancel()

    def _output(self, lines: list[str]) -> None:
        self._answer.add("\n".join([*lines, ""]))
        self._show("text", lines)

    def _skipped(self) -> None:
        self._answer.add(f"*[A line of more than {MAX_LINE_BYTES >> 20} MiB was not kept.]*\n")

    def _show(self, kind: Activity, lines: list[str]) -> None:
        """Show lines in the transcript, as far as this second's allowance goes."""
        if (second := int(time.monotonic())) != self._second:
            self._second, self._shown = second, 0
        for line in lines:
            if self._shown >= SHOWN_PER_SECOND:
                return
            self.reporter.show(kind, line)
            # A short line costs nearly as much to show as one of ordinary length.
            self._shown += max(len(line), 80)
            if self._shown >= SHOWN_PER_SECOND:
                self.reporter.show("notice", "Output comes too fast, so some is not shown here.")

    def _conclude(self, prompts: list[Prompt], status: int, errors: str) -> None:
        """Report the turn's answer or the attempt's ending, by the program's exit status."""
        if self.reporter.closed:
            return  # A program that exits with 0 when told to stop has not done the work.
        answer = str(self._answer).strip("\n")
        detail = describe_exit(self.setting.program, status, errors or self._output_tail())
        if status == 0:
            self.reporter.complete(prompts, answer)
        elif status == os.EX_TEMPFAIL:
            self.reporter.fail(detail, known="unavailable")
        elif fatal_signal(status):
            self.reporter.end("crash", detail)
        elif errors.startswith("bwrap: "):
            self.reporter.end("launch", detail)
        elif limits.matches(errors, self.setting.profile.limit_patterns):
            self.reporter.fail(detail, known="usage_limit")
        else:
            self.reporter.end("failure", detail)

    def _output_tail(self) -> str:
        tail = Tail()
        tail.feed(str(self._answer).encode())
        return str(tail)
