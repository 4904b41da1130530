"""Gives the workspace to an agent or to a person, one change at a time, so never to both."""

import asyncio
import re
from collections.abc import Callable

from forgebot_agents import wire
from forgebot_agents.runner.attempt import Attempt
from forgebot_agents.runner.commands import execute
from forgebot_agents.runner.console import Console
from forgebot_agents.runner.context import RunContext
from forgebot_agents.runner.editor import MAX_CHARACTERS, Signal
from forgebot_agents.runner.takeover import Takeover
from forgebot_agents.runner.transcript import Transcript

HINT = "Type to steer the agent · /takeover · /help"
HELP = """\
A line that you type goes to the agent, as a reply in the thread would. Alt-Enter breaks a line.
/takeover  stops the agent and opens its own interface, or a shell, in the workspace
/help      shows this
Ctrl-] then d detaches, and the run goes on. /stop in the thread, or `forgebot stop`, ends it."""
INTERRUPTED = "Ctrl-C only clears the line. /takeover stops the agent; Ctrl-] then d detaches."
TOO_LONG = f"That line was not sent: it has more than {MAX_CHARACTERS:,} characters."


class Controls:
    """Carries out the gateway's commands and a person's typed lines, in order."""

    def __init__(
        self,
        launch: wire.Launch,
        context: RunContext,
        console: Console,
        transcript: Transcript,
        report: Callable[[wire.Event], None],
    ) -> None:
        self._launch, self._context, self._console = launch, context, console
        self._transcript, self._report = transcript, report
        self.takeover = Takeover(launch, context, console, transcript, report)
        self._changes: asyncio.Queue[
            wire.Start | wire.Deliver | wire.OpenShell | wire.Execute | wire.TakenOver | Attempt
        ]
        self._changes = asyncio.Queue()
        self._attempt: Attempt | None = None
        self._last_agent: tuple[str, str | None] = ("", None)
        self._with_person = self._ordered = self._closed = self._executing = False
        self._remark = ""

    def order(self, command: wire.Start | wire.Deliver | wire.OpenShell | wire.Execute) -> None:
        """Queue a command from the gateway."""
        # A person who was here before the first order waits for it, since it names the agent.
        awaited = self._with_person and not self._ordered
        self._ordered = True
        if isinstance(command, wire.OpenShell):
            if self._with_person and not awaited:
                return
            self._with_person = True
        elif isinstance(command, wire.Execute):
            self._executing = True
            self._console.hint("")
        self._changes.put_nowait(command)
        if awaited and isinstance(command, wire.Start):
            self._changes.put_nowait(wire.TakenOver())

    def typed(self, entry: str | Signal) -> None:
        """Handle a line that a person entered: a command, an answer or a message for the agent."""
        if self._closed:
            self._transcript.show("help", "The run is ending. Write in the thread instead.")
        elif self._executing:
            self._transcript.show("help", "This run has commands and no agent to steer.")
        elif isinstance(entry, Signal):
            self._transcript.show("help", INTERRUPTED if entry is Signal.INTERRUPT else TOO_LONG)
        elif self._with_person:
            self.takeover.answer(entry)
        elif entry.lower() == "/takeover":
            self._with_person = True
            self._transcript.say("Taking over, as soon as the workspace is free")
            if self._ordered:
                self._changes.put_nowait(wire.TakenOver())
        elif re.fullmatch(r"/[\w-]*", entry):
            self._transcript.show("help", HELP)
        elif entry:
            self._transcript.say(f"Sent: {entry}")
            self._report(wire.Typed(text=entry))

    async def serve(self, remark: str) -> None:
        """Work through the queue until cancelled. Call it once the workspace is prepared."""
        self._remark = remark
        while True:
            match change := await self._changes.get():
                case wire.Start():
                    await self._start(change)
                case wire.Deliver(attempt=number, prompt=prompt):
                    if self._attempt and self._attempt.number == number and not self._with_person:
                        self._attempt.deliver(prompt)
                case Attempt() if change is self._attempt:
                    self._report(await change.conclude())
                    await self._end_attempt()
                case wire.Execute():
                    async for result in execute(change, self._context.shell, self._transcript):
                        self._report(result)
                case wire.TakenOver():
                    await self._end_attempt()
                    self._report(change)
                    await self._hand_to_person(*self._last_agent)
                case wire.OpenShell(agent=agent, conversation=conversation):
                    await self._end_attempt()
                    await self._hand_to_person(agent, conversation)

    async def close(self) -> None:
        """Stop the agent and refuse further input, as the run ends."""
        self._closed = True
        self._console.hint("")
        await self._end_attempt()
        await self.takeover.find_conversation()

    async def _start(self, start: wire.Start) -> None:
        await self._end_attempt()
        self._last_agent = (start.agent, start.conversation)
        if not self._with_person:
            parts = (self._launch, self._context, self._transcript, self._report)
            self._attempt = Attempt(start, *parts, failed=self._changes.put_nowait)
            self._attempt.begin(self._remark)

    async def _end_attempt(self) -> None:
        if attempt := self._attempt:
            await attempt.stop()
            self._attempt, self._last_agent = None, (attempt.agent, attempt.conversation)
            if attempt.completed_a_turn:
                self._remark = ""

    async def _hand_to_person(self, agent: str, conversation: str | None) -> None:
        choice = await self.takeover.run(agent, conversation)
        # What came meanwhile is dropped: the gateway starts afresh after `HandedBack`.
        while not self._changes.empty():
            self._changes.get_nowait()
        self._last_agent, self._with_person = (agent, self.takeover.conversation), False
        self._report(wire.HandedBack(choice=choice))
        self._transcript.say("Handed back" if choice == "continue" else "Finishing")
        self._console.hint(HINT)
