"""An ACP session and its turns."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from forgebot_agents.drivers import query, texts
from forgebot_agents.drivers.acp.dialect import choose
from forgebot_agents.drivers.acp.link import Link, Refusal
from forgebot_agents.drivers.acp.updates import Narrator
from forgebot_agents.drivers.base import TOOL_VARIABLES, Setting
from forgebot_agents.drivers.fields import Fields
from forgebot_agents.drivers.ledger import Ledger
from forgebot_agents.drivers.piped import CannotLaunch, Dialogue, Json, PipedDriver
from forgebot_agents.wire import Ending, Prompt

HELLO = {"protocolVersion": 1, "clientCapabilities": {}}
AUTHENTICATION_REQUIRED = -32000
CLOSE_SECONDS = 1


@dataclass
class Turn:
    narrator: Narrator
    prompts: list[Prompt] = field(default_factory=list)
    calls: list[asyncio.Future[Fields]] = field(default_factory=list)
    """One `session/prompt` for the first message and one for each steer."""

    @property
    def running(self) -> bool:
        return any(not call.done() for call in self.calls)


def _tool_servers(setting: Setting) -> list[Json]:
    env = [{"name": name, "value": setting.env.get(name, "")} for name in TOOL_VARIABLES]
    return [
        {"name": name, "command": program, "args": arguments, "env": env}
        for name, (program, *arguments) in setting.tool_servers.items()
    ]


class AcpDialogue(Dialogue):
    def __init__(self, setting: Setting, ledger: Ledger, write: Callable[[Json], None]) -> None:
        super().__init__(setting, ledger, write)
        self.dialect = choose(setting, ledger)
        self._session = ""
        self._resumable = False
        self._turn: Turn | None = None

    def command(self) -> list[str]:
        return [*self.setting.profile.command, *self.dialect.arguments()]

    def environment(self) -> dict[str, str]:
        return self.dialect.environment()

    def open(self) -> None:
        self._link = Link(self.write, permit=not self.setting.read_only)
        self._task = asyncio.create_task(self._begin())

    def advance(self) -> None:
        if not (self._session and self.waiting) or self.ledger.over:
            return
        if self._turn is None:
            self._turn = Turn(Narrator(self.ledger))
            self._task = asyncio.create_task(self._follow(self._turn))
        elif not (self.setting.profile.steers and self._turn.running):
            return
        prompts, self.waiting = self.waiting, []
        self._prompt(self._turn, texts.not_a_command(texts.joined(prompts)))
        self._turn.prompts += prompts
        self._name_conversation()
        self.ledger.take(*prompts)

    @property
    def busy(self) -> bool:
        return self._turn is not None

    @property
    def better_killed(self) -> bool:
        awaits_model = self._turn and self._turn.running and not self._turn.narrator.in_tool
        return bool(awaits_model) and self.dialect.forgets_cancelled_turns

    def interrupt(self) -> None:
        self._link.notify("session/cancel", {"sessionId": self._session})

    def receive(self, message: Fields) -> None:
        params = message["params"]
        if message["method"].text != "session/update":
            self._link.deliver(message)
        # Outside a turn, updates are the replay of a loaded conversation.
        elif self._turn and params["sessionId"].text == self._session:
            if self.dialect.intercept(params["update"]):
                return
            self._turn.narrator.update(params["update"])
            self._name_conversation()

    def _name_conversation(self) -> None:
        replied = self._turn is not None and self._turn.narrator.replied
        if self._resumable and (replied or self.dialect.saves_unanswered_prompts):
            self.ledger.conversing(self._session)

    async def close(self, last_words: str) -> None:
        self._session = ""
        self._link.hang_up()
        await asyncio.wait([self._task], timeout=CLOSE_SECONDS)
        self._task.cancel()
        await self.dialect.close()

    async def _begin(self) -> None:
        conversation, call = self.setting.conversation, self._link.call
        place = {"cwd": str(self.setting.workspace), "mcpServers": _tool_servers(self.setting)}
        otherwise: Ending = "launch"
        try:
            agent = await call("initialize", HELLO)
            self.spoken = True
            self._resumable = bool(agent["agentCapabilities"]["loadSession"])
            if conversation:
                # The agents have no common error for a conversation that they do not know.
                otherwise = "lost_conversation"
                opened = await call("session/load", {"sessionId": conversation, **place})
                otherwise = "launch"
            else:
                opened = await call("session/new", place)
            if not (session := conversation or opened["sessionId"].text):
                raise Refusal(Fields("the agent named no session"))
            await self.dialect.prepare(call, session, opened)
        except Refusal as error:
            self._refused(error, otherwise)
        except ConnectionError:
            pass  # The exit says more.
        else:
            self._session = session
            self.advance()

    def _prompt(self, turn: Turn, text: str) -> None:
        params = {"sessionId": self._session, "prompt": [{"type": "text", "text": text}]}
        turn.calls.append(self._link.call("session/prompt", params))

    async def _follow(self, turn: Turn) -> None:
        watcher = asyncio.create_task(self.dialect.watch())
        try:
            await self._wait(turn)
            steered = len(turn.calls) > 1 and not any(call.exception() for call in turn.calls)
            if steered and await self.dialect.missed_a_steer() and not self.ledger.over:
                self._prompt(turn, texts.NUDGE)
                await self._wait(turn)
        finally:
            watcher.cancel()
        turn.narrator.flush()
        # OpenCode answers a cancel with `end_turn` if it comes between two retries.
        interrupted = self.ledger.over
        await self.dialect.account([call.result() for call in turn.calls if not call.exception()])
        if not interrupted:
            self._conclude(turn)
        self._turn = None
        self.advance()

    async def _wait(self, turn: Turn) -> None:
        while turn.running:
            await asyncio.wait(turn.calls)

    def _conclude(self, turn: Turn) -> None:
        try:
            reason = [call.result()["stopReason"].text for call in turn.calls][-1]
        except Refusal as error:
            self._refused(error, "failure")
        except ConnectionError:
            pass  # The exit says more.
        else:
            if reason == "end_turn":
                self.ledger.complete(turn.prompts, turn.narrator.answer)
            else:
                self.ledger.end(
                    "failure", f"the agent stopped early: {reason or 'no reason given'}"
                )

    def _refused(self, error: Refusal, otherwise: Ending) -> None:
        self.ledger.fail(
            str(error),
            known="login" if error.code.raw == AUTHENTICATION_REQUIRED else None,
            status=self.dialect.http_status(error.code.number),
            otherwise=otherwise,
        )


class AcpDriver(PipedDriver):
    dialogue_type = AcpDialogue
    _dialogue: AcpDialogue
    _interface_opened = datetime.max.replace(tzinfo=UTC)

    def interactive(self) -> list[str] | None:
        self._interface_opened = datetime.now(UTC)
        return self._dialogue.dialect.interactive()

    async def after_interactive(self) -> None:
        if self.setting.conversation or self._ledger.conversation:
            return
        search = ("session/list", {"cwd": str(self.setting.workspace)})
        with suppress(CannotLaunch, ValueError, TypeError):
            command, env = self._dialogue.command(), self._dialogue.environment()
            found = await query.ask(self, command, env, ("initialize", HELLO), search)
            updated, session = max(
                (datetime.fromisoformat(one["updatedAt"].text), one["sessionId"].text)
                for one in found["sessions"]
            )
            if updated >= self._interface_opened:
                self._ledger.conversing(session)
