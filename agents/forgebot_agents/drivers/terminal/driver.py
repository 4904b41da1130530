"""Waits for the ready pattern, pastes a prompt, and reads the answer off the screen."""

import re
import tempfile
import time
import uuid
from collections.abc import Sequence

from forgebot_agents.drivers import exits, limits, texts
from forgebot_agents.drivers.arguments import fill
from forgebot_agents.drivers.base import Listener, Setting
from forgebot_agents.drivers.child import START_SECONDS, within
from forgebot_agents.drivers.terminal import screens
from forgebot_agents.drivers.terminal.console import Console
from forgebot_agents.drivers.turns import TurnByTurnDriver
from forgebot_agents.wire import Prompt

LOOK_SECONDS = 0.1
PASTE_SECONDS = 0.5
"""An Enter that follows a paste sooner is taken as part of it."""
STILL_SECONDS = 1.5
LONGEST_LINE_BYTES = 4000


class TerminalDriver(TurnByTurnDriver):
    def __init__(self, setting: Setting, listener: Listener) -> None:
        super().__init__(setting, listener)
        self._conversation = setting.conversation or str(uuid.uuid4())
        self._command = fill(setting.profile.command, setting, conversation=self._conversation)
        self._began = False
        self._screen = ""
        self._still = 0.0
        """For how long the screen has not changed. It is counted in looks, which load slows."""

    def interactive(self) -> list[str]:
        self._name_conversation()
        command = self.setting.profile.interactive or self.setting.profile.command
        return fill(command, self.setting, conversation=self._conversation)

    async def work(self) -> None:
        if not self.setting.profile.ready_pattern:
            self.ledger.end("launch", "the terminal protocol needs a ready_pattern")
            return
        console = Console(self.setting, self._command, self.listener.alive)
        try:
            await self._start(console)
            while await self._look(console):
                if self.waiting:
                    await self._turn(console, await self.next_prompts())
        finally:
            await console.close()

    def _name_conversation(self) -> None:
        if any("{conversation}" in word for word in self.setting.profile.command):
            self.ledger.conversing(self._conversation)

    def _ready(self, screen: str) -> bool:
        return bool(re.search(self.setting.profile.ready_pattern or "", screen, re.MULTILINE))

    async def _look(self, console: Console, typed: str = "", earlier: Sequence[str] = ()) -> bool:
        """Let a moment pass, and say whether the attempt goes on. In a turn, look for limits."""
        await within(LOOK_SECONDS, self.stopped)
        status, screen = console.status(), console.visible
        moving = screen != self._screen or console.typing
        self._screen, self._still = screen, 0 if moving else self._still + LOOK_SECONDS
        if earlier and moving and (patterns := self.setting.profile.limit_patterns):
            lines = screens.fresh_lines(console.contents, earlier, typed)
            if found := [line for line in lines if limits.matches(line, patterns)]:
                self.ledger.fail("\n".join(found), known="usage_limit")
        if status is not None:
            detail = exits.describe_exit(self.setting.program, status, screen)
            self.ledger.end(exits.ending(status, self._began), detail)
        return not self.ledger.over

    async def _start(self, console: Console) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not self._began and await self._look(console):
            self._began = self._still >= STILL_SECONDS and self._ready(console.visible)
            if not self._began and time.monotonic() > deadline:
                self.ledger.end("launch", f"ready_pattern never matched:\n{console.visible}")

    async def _turn(self, console: Console, prompts: list[Prompt]) -> None:
        files = {path.name for path in self.setting.workspace.iterdir()}
        typed = screens.typeable(texts.joined(prompts), files)
        earlier = [console.contents]
        console.type(self._keys(console, typed))
        self._still = 0
        while self._still < PASTE_SECONDS:
            if not await self._look(console):
                return
        earlier.append(console.contents)
        console.type(b"\r")
        self._name_conversation()
        self.ledger.take(*prompts)
        await self._follow(console, prompts, earlier, typed)

    def _keys(self, console: Console, typed: str) -> bytes:
        if console.takes_pastes:
            return b"\x1b[200~" + typed.encode(errors="replace") + b"\x1b[201~"
        # A line break would submit the prompt in parts, and a tab might complete a word.
        line = re.sub(r"[\n\t]", " ", typed).encode(errors="replace")
        if len(line) <= LONGEST_LINE_BYTES or not console.reads_lines:
            return line
        with tempfile.NamedTemporaryFile(dir=self.setting.scratch, delete=False) as file:
            file.write(typed.encode(errors="replace"))
        return f"Your instructions are in the file {file.name}".encode()

    async def _follow(
        self, console: Console, prompts: list[Prompt], earlier: list[str], typed: str
    ) -> None:
        shown, self._still = earlier[-1], 0
        while await self._look(console, typed, earlier):
            if self._still < STILL_SECONDS or (screen := console.contents) == earlier[-1]:
                continue
            if screen != shown:
                unseen = screens.fresh_lines(screen, [*earlier, shown], typed)
                self.ledger.show("text", self._said(unseen))
                shown = screen
            if self._ready(console.visible):
                self.ledger.complete(
                    prompts, self._said(screens.fresh_lines(screen, earlier, typed))
                )
                return

    def _said(self, lines: list[str]) -> str:
        text = "\n".join(line for line in lines if not self._ready(line))
        return re.sub(r"\n{3,}", "\n\n", text).strip()
