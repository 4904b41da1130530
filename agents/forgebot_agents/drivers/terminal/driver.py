"""Waits for the ready pattern, pastes a prompt, and reads the answer off the screen."""

import re
import tempfile
import time
import uuid
from collections.abc import Sequence

from forgebot_agents.drivers import limits, texts
from forgebot_agents.drivers.base import Listener, Setting
from forgebot_agents.drivers.lifecycle import TurnByTurnDriver
from forgebot_agents.drivers.process import (
    START_SECONDS,
    describe_exit,
    exit_ending,
    fill_command,
    wait_for_event,
)
from forgebot_agents.drivers.terminal import screens
from forgebot_agents.drivers.terminal.pty import AgentTerminal
from forgebot_agents.wire import Prompt

POLL_SECONDS = 0.1
PASTE_SECONDS = 0.5
"""An Enter that follows a paste sooner is taken as part of it."""
STILL_SECONDS = 1.5
LONGEST_LINE_BYTES = 4000


class TerminalDriver(TurnByTurnDriver):
    """Uses an agent's terminal interface as a person would, one turn at a time."""

    def __init__(self, setting: Setting, listener: Listener) -> None:
        super().__init__(setting, listener)
        self._conversation = setting.conversation or str(uuid.uuid4())
        self._command = fill_command(
            setting.profile.command, setting, conversation=self._conversation
        )
        self._began = False
        self._screen = ""
        self._still = 0.0
        """Seconds since the screen changed, counted in polls so that load stretches them."""

    def interactive(self) -> list[str]:
        self._report_conversation()
        command = self.setting.profile.interactive or self.setting.profile.command
        return fill_command(command, self.setting, conversation=self._conversation)

    async def work(self) -> None:
        if not self.setting.profile.ready_pattern:
            self.reporter.end("launch", "the terminal protocol needs a ready_pattern")
            return
        terminal = AgentTerminal(self.setting, self._command, self.listener.alive)
        try:
            await self._start(terminal)
            while await self._poll(terminal):
                if self.waiting:
                    await self._turn(terminal, await self.next_prompts())
        finally:
            await terminal.close()

    def _report_conversation(self) -> None:
        if any("{conversation}" in word for word in self.setting.profile.command):
            self.reporter.conversing(self._conversation)

    def _ready(self, screen: str) -> bool:
        return bool(re.search(self.setting.profile.ready_pattern or "", screen, re.MULTILINE))

    async def _poll(
        self, terminal: AgentTerminal, typed: str = "", earlier: Sequence[str] = ()
    ) -> bool:
        """Wait a moment, check the screen for limits, and return whether the attempt goes on."""
        await wait_for_event(POLL_SECONDS, self.stopped)
        status, screen = terminal.status(), terminal.visible
        moving = screen != self._screen or terminal.typing
        self._screen, self._still = screen, 0 if moving else self._still + POLL_SECONDS
        if earlier and moving and (patterns := self.setting.profile.limit_patterns):
            lines = screens.fresh_lines(terminal.contents, earlier, typed)
            if found := [line for line in lines if limits.matches(line, patterns)]:
                self.reporter.fail("\n".join(found), known="usage_limit")
        if status is not None:
            detail = describe_exit(self.setting.program, status, screen)
            self.reporter.end(exit_ending(status, self._began), detail)
        return not self.reporter.closed

    async def _start(self, terminal: AgentTerminal) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not self._began and await self._poll(terminal):
            self._began = self._still >= STILL_SECONDS and self._ready(terminal.visible)
            if not self._began and time.monotonic() > deadline:
                self.reporter.end("launch", f"ready_pattern never matched:\n{terminal.visible}")

    async def _turn(self, terminal: AgentTerminal, prompts: list[Prompt]) -> None:
        files = {path.name for path in self.setting.workspace.iterdir()}
        typed = screens.typeable(texts.joined(prompts), files)
        earlier = [terminal.contents]
        terminal.type(self._keys(terminal, typed))
        self._still = 0
        while self._still < PASTE_SECONDS:
            if not await self._poll(terminal):
                return
        earlier.append(terminal.contents)
        terminal.type(b"\r")
        self._report_conversation()
        self.reporter.take(*prompts)
        await self._follow(terminal, prompts, earlier, typed)

    def _keys(self, terminal: AgentTerminal, typed: str) -> bytes:
        """Return the bytes that enter a prompt: a paste, one line, or the name of a file."""
        if terminal.takes_pastes:
            return b"\x1b[200~" + typed.encode(errors="replace") + b"\x1b[201~"
        # A line break would submit the prompt in parts, and a tab might complete a word.
        line = re.sub(r"[\n\t]", " ", typed).encode(errors="replace")
        if len(line) <= LONGEST_LINE_BYTES or not terminal.reads_lines:
            return line
        with tempfile.NamedTemporaryFile(dir=self.setting.scratch, delete=False) as file:
            file.write(typed.encode(errors="replace"))
        return f"Your instructions are in the file {file.name}".encode()

    async def _follow(
        self, terminal: AgentTerminal, prompts: list[Prompt], earlier: list[str], typed: str
    ) -> None:
        shown, self._still = earlier[-1], 0
        while await self._poll(terminal, typed, earlier):
            if self._still < STILL_SECONDS or (screen := terminal.contents) == earlier[-1]:
                continue
            if screen != shown:
                unseen = screens.fresh_lines(screen, [*earlier, shown], typed)
                self.reporter.show("text", self._answer_from(unseen))
                shown = screen
            if self._ready(terminal.visible):
                answer = self._answer_from(screens.fresh_lines(screen, earlier, typed))
                self.reporter.complete(prompts, answer)
                return

    def _answer_from(self, lines: list[str]) -> str:
        text = "\n".join(line for line in lines if not self._ready(line))
        return re.sub(r"\n{3,}", "\n\n", text).strip()
