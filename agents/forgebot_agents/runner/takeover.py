"""Lets a person use the agent's own interface or a shell, then asks what should happen next."""

import asyncio
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal

from forgebot_agents import drivers
from forgebot_agents.drivers.base import Activity, Driver
from forgebot_agents.runner import foreground
from forgebot_agents.runner.console import Console
from forgebot_agents.runner.context import RunContext
from forgebot_agents.runner.inner_terminal import InnerTerminal
from forgebot_agents.runner.text import duration
from forgebot_agents.runner.transcript import Transcript
from forgebot_agents.shell import SH
from forgebot_agents.wire import Conversing, Ending, Event, Launch, Usage

Choice = Literal["continue", "finish", "abandoned"]

LOOKUP_SECONDS = 20
QUESTION = """\
What now? Type a letter, then Enter.
h  hand back to the agent
f  finish the run
s  open a shell in the workspace
r  return to where you were"""
AFRESH = "n  open the agent on a new conversation, if it has lost this one"
ANSWERS = {
    "h": "continue",
    "hand back": "continue",
    "c": "continue",
    "continue": "continue",
    "f": "finish",
    "finish": "finish",
    "s": "shell",
    "shell": "shell",
    "r": "return",
    "return": "return",
    "n": "new",
    "new": "new",
}


class Takeover:
    """A person's turn in the workspace. Also the `Listener` of a driver that only supplies its
    interface.
    """

    def __init__(
        self,
        launch: Launch,
        context: RunContext,
        console: Console,
        transcript: Transcript,
        report: Callable[[Event], None],
    ) -> None:
        self._launch, self._context, self._console = launch, context, console
        self._transcript, self._report = transcript, report
        self._answer: asyncio.Future[str] | None = None
        self._idle: asyncio.Timeout | None = None
        self._opened: Driver | None = None
        self.agent = ""
        self.conversation: str | None = None

    async def run(self, agent: str, conversation: str | None) -> Choice:
        """Give the person the terminal until they hand back, finish or stay idle for too long."""
        self.agent, self.conversation = agent, conversation
        try:
            async with asyncio.timeout(None) as self._idle:
                self.alive()
                try:
                    return await self._offer_choices()
                finally:
                    self._idle = None
        except TimeoutError:
            idle = duration(self._launch.abandon_seconds)
            self._transcript.say(f"Nothing happened here for {idle}, so the session is given up.")
            await self.find_conversation()
            return "abandoned"

    async def find_conversation(self) -> None:
        """Look up the conversation that the interface began: some agents name it themselves."""
        if self._opened:
            # Failing this, the next attempt begins another.
            with suppress(Exception):
                await asyncio.wait_for(self._opened.after_interactive(), LOOKUP_SECONDS)
            self._opened = None
            await self._context.clear_processes()

    def answer(self, line: str) -> None:
        """Take a typed line as the answer to the open menu."""
        if self._answer and not self._answer.done():
            self._answer.set_result(line)
        elif line:
            self._transcript.show("help", f"Not sent, since you are taking over: {line}")

    async def _offer_choices(self) -> Choice:
        maybe_lost = await self._open_interface()
        while True:
            self._transcript.show("help", f"{QUESTION}\n{AFRESH}" if maybe_lost else QUESTION)
            self._console.hint("h, f, s, r or n" if maybe_lost else "h, f, s or r")
            self._answer = asyncio.get_running_loop().create_future()
            await self.find_conversation()
            match ANSWERS.get((await self._answer).lower().removeprefix("/")):
                case "continue":
                    return "continue"
                case "finish":
                    return "finish"
                case "shell":
                    await self._open(None)
                case "return":
                    maybe_lost = await self._open_interface()
                case "new" if maybe_lost:
                    self.conversation = None
                    maybe_lost = await self._open_interface()

    async def _open_interface(self) -> bool:
        """Open the agent's interface, and tell whether it failed to resume a conversation.

        Agents do not save a conversation that stayed empty.
        """
        resumed, interface = self.conversation, self._interface()
        status = await self._open(interface, resumed)
        return bool(resumed and interface and status)

    def _interface(self) -> list[str] | None:
        if not (profile := self._launch.agents.get(self.agent)):
            return None
        try:
            setting = self._context.setting(profile, self.conversation)
            driver = drivers.load(profile.protocol)(setting, self)
            if command := driver.interactive():
                self._context.sandbox.require(command[0], setting.env)
                self._opened = driver
            return command
        except Exception as error:
            self._transcript.show("notice", f"{self.agent}'s interface cannot be opened: {error}")
            return None

    async def _open(self, interface: list[str] | None, resumed: str | None = None) -> int | None:
        """Run the interface, or a shell if there is none, and return its exit status."""
        context, profile = self._context, self._launch.agents.get(self.agent)
        env = context.environment(profile.env if profile else {})
        command = interface or [shutil.which("bash", path=env["PATH"]) or SH, "-i"]
        self._transcript.heading(f"You have the controls: {self.agent if interface else 'a shell'}")
        self._transcript.say("Messages from the thread wait. Leave the program when you are done.")
        inner = InnerTerminal(self._console, self._transcript.secrets, self.alive)
        try:
            # The terminal is claimed inside the sandbox, or Ctrl-C would end bubblewrap itself.
            claiming = foreground.wrap(command)
            # The agent's interface needs the home that has its conversation.
            sandbox = (
                context.sandbox_for(profile, resumed) if profile and interface else context.sandbox
            )
            confined = sandbox.confine(claiming, env, keep_terminal=True)
            if status := await inner.run(confined, context.paths.workspace, env):
                self._transcript.say(f"It exited with {status}.")
            return status
        except OSError as error:
            self._transcript.show("bad", f"It could not be started: {error}")
            return None
        finally:
            await context.clear_processes()

    def alive(self) -> None:
        """Restart the idle timer."""
        if self._idle and not self._idle.expired() and self._launch.abandon_seconds:
            self._idle.reschedule(asyncio.get_running_loop().time() + self._launch.abandon_seconds)

    def conversing(self, conversation: str) -> None:
        self.conversation = conversation
        self._context.homes.conversing(conversation)
        self._report(Conversing(agent=self.agent, conversation=conversation))

    def show(self, kind: Activity, text: str) -> None:
        self._transcript.show(kind, text)

    def taken(self, prompt_id: str) -> None: ...

    def spent(self, usage: Usage) -> None: ...

    def completed(self, prompt_ids: Sequence[str], answer: str) -> None: ...

    def ended(self, ending: Ending, detail: str, reset_at: float | None = None) -> None: ...
