"""Opens an ACP session and runs its turns."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from forgebot_agents.drivers import texts
from forgebot_agents.drivers.acp.dialect import choose
from forgebot_agents.drivers.acp.updates import UpdateReader
from forgebot_agents.drivers.base import TOOL_VARIABLES, Setting
from forgebot_agents.drivers.fields import Fields, Json
from forgebot_agents.drivers.jsonrpc import JsonRpc, RpcError, query
from forgebot_agents.drivers.piped import PipedDriver, ProtocolClient
from forgebot_agents.drivers.reporter import OUTPUT_LIMIT, Reporter
from forgebot_agents.wire import Ending, Prompt

HELLO = {"protocolVersion": 1, "clientCapabilities": {}}
AUTHENTICATION_REQUIRED = -32000
CLOSE_SECONDS = 1
INCOMPLETE = {"max_tokens": OUTPUT_LIMIT, "refusal": "it was blocked as a refusal"}


@dataclass
class Turn:
    """One turn: the prompts that it contains, and the calls that carry them."""

    updates: UpdateReader
    prompts: list[Prompt] = field(default_factory=list)
    calls: list[asyncio.Future[Fields]] = field(default_factory=list)
    """One `session/prompt` for the first message and one for each steer."""

    @property
    def running(self) -> bool:
        return any(not call.done() for call in self.calls)

    async def wait(self) -> None:
        while self.running:
            await asyncio.wait(self.calls)


def _tool_servers(setting: Setting) -> list[Json]:
    env = [{"name": name, "value": setting.env.get(name, "")} for name in TOOL_VARIABLES]
    return [
        {"name": name, "command": program, "args": arguments, "env": env}
        for name, (program, *arguments) in setting.tool_servers.items()
    ]


class AcpClient(ProtocolClient):
    """Speaks ACP, and leaves what differs between agents to a `Dialect`."""

    def __init__(self, setting: Setting, reporter: Reporter, write: Callable[[Json], None]) -> None:
        super().__init__(setting, reporter, write)
        self.dialect = choose(setting, reporter)
        self._rpc = JsonRpc(write, self._serve)
        self._session = ""
        self._resumable = False
        self._turn: Turn | None = None

    def command(self) -> list[str]:
        return [*self.setting.profile.command, *self.dialect.arguments()]

    def environment(self) -> dict[str, str]:
        return self.dialect.environment()

    def open(self) -> None:
        self._task = asyncio.create_task(self._begin())

    def send_waiting(self) -> None:
        if not (self._session and self.waiting) or self.reporter.closed:
            return
        if self._turn is None:
            self._turn = Turn(UpdateReader(self.reporter))
            self._task = asyncio.create_task(self._follow(self._turn))
        elif not (self.setting.profile.steers and self._turn.running):
            return
        prompts, self.waiting = self.waiting, []
        self._prompt(self._turn, texts.not_a_command(texts.joined(prompts)))
        self._turn.prompts += prompts
        self._report_conversation()
        self.reporter.take(*prompts)

    @property
    def busy(self) -> bool:
        return self._turn is not None

    @property
    def interrupt_loses_work(self) -> bool:
        awaits_model = self._turn and self._turn.running and not self._turn.updates.in_tool
        return bool(awaits_model) and self.dialect.forgets_cancelled_turns

    def interrupt(self) -> None:
        self._rpc.notify("session/cancel", sessionId=self._session)

    def receive(self, message: Fields) -> None:
        params = message["params"]
        is_update = self._rpc.receive(message) == "session/update"
        # Outside a turn, updates are the replay of a loaded conversation.
        if is_update and self._turn and params["sessionId"].text == self._session:
            if self.dialect.intercept(params["update"]):
                return
            self._turn.updates.update(params["update"])
            self._report_conversation()

    def receive_stray(self, line: str) -> None:
        self.dialect.receive_stray(line)

    def _serve(self, method: str, params: Fields) -> Json | None:
        """Grant each request for permission, unless only that keeps a run read-only."""
        if method != "session/request_permission":
            return None
        refuses = self.setting.read_only and self.setting.shell != "open"
        wanted = ("reject_once",) if refuses else ("allow_once", "allow_always")
        offered = {option["kind"].text: option["optionId"].text for option in params["options"]}
        for kind in wanted:
            if kind in offered:
                return {"outcome": {"outcome": "selected", "optionId": offered[kind]}}
        return {"outcome": {"outcome": "cancelled"}}

    def _report_conversation(self) -> None:
        """Report the session's id, as soon as the agent could resume it."""
        replied = self._turn is not None and self._turn.updates.replied
        if self._resumable and (replied or self.dialect.saves_unanswered_prompts):
            self.reporter.conversing(self._session)

    async def close(self, stderr: str) -> None:
        self._session = ""
        self._rpc.close()
        await asyncio.wait([self._task], timeout=CLOSE_SECONDS)
        self._task.cancel()
        await self.dialect.close()

    async def _begin(self) -> None:
        """Do the handshake, and create or load the session."""
        conversation, call = self.setting.conversation, self._rpc.call
        place = {"cwd": str(self.setting.cwd), "mcpServers": _tool_servers(self.setting)}
        otherwise: Ending = "launch"
        try:
            agent = await call("initialize", HELLO)
            self.has_answered = True
            self._resumable = bool(agent["agentCapabilities"]["loadSession"])
            if conversation:
                # The agents have no common error for a conversation that they do not know.
                otherwise = "lost_conversation"
                opened = await call("session/load", {"sessionId": conversation, **place})
                otherwise = "launch"
            else:
                opened = await call("session/new", place)
            if not (session := conversation or opened["sessionId"].text):
                raise RpcError(Fields("the agent named no session"))
            await self.dialect.prepare(call, session, opened)
        except RpcError as error:
            self._refused(error, otherwise)
        except ConnectionError:
            pass  # The exit says more.
        else:
            self._session = session
            self.send_waiting()

    def _prompt(self, turn: Turn, text: str) -> None:
        params = {"sessionId": self._session, "prompt": [{"type": "text", "text": text}]}
        turn.calls.append(self._rpc.call("session/prompt", params))

    async def _follow(self, turn: Turn) -> None:
        """Wait for a turn to end, then report its usage and its outcome."""
        watcher = asyncio.create_task(self.dialect.watch())
        try:
            await turn.wait()
            steered = len(turn.calls) > 1 and not any(call.exception() for call in turn.calls)
            if steered and await self.dialect.missed_a_steer() and not self.reporter.closed:
                self._prompt(turn, texts.NUDGE)
                await turn.wait()
        finally:
            watcher.cancel()
        turn.updates.flush()
        # OpenCode answers a cancel with `end_turn` if it comes between two retries.
        interrupted = self.reporter.closed
        await self.dialect.report_usage(
            [call.result() for call in turn.calls if not call.exception()]
        )
        if not interrupted:
            failed = any(call.exception() for call in turn.calls)
            self._conclude(turn, "" if failed else await self.dialect.incomplete())
        self._turn = None
        self.send_waiting()

    def _conclude(self, turn: Turn, incomplete: str) -> None:
        try:
            reason = [call.result()["stopReason"].text for call in turn.calls][-1]
        except RpcError as error:
            self._refused(error, "failure")
        except ConnectionError:
            pass  # The exit says more.
        else:
            if reason == "max_tokens" and self.dialect.max_tokens_is_overflow:
                self.reporter.end("overflow", "The next request would not fit the model's context.")
            elif cause := INCOMPLETE.get(reason, incomplete):
                self.reporter.cut_off(cause, turn.updates.answer)
            elif reason == "end_turn":
                self.reporter.complete(turn.prompts, turn.updates.answer)
            else:
                self.reporter.end(
                    "failure", f"the agent stopped early: {reason or 'no reason given'}"
                )

    def _refused(self, error: RpcError, otherwise: Ending) -> None:
        self.reporter.fail(
            str(error),
            known="login" if error.code.raw == AUTHENTICATION_REQUIRED else None,
            status=self.dialect.http_status(error.code.number),
            otherwise=otherwise,
        )


class AcpDriver(PipedDriver):
    """Runs an ACP agent, or its own interface."""

    client_type = AcpClient
    _client: AcpClient
    _interface_opened = datetime.max.replace(tzinfo=UTC)

    def interactive(self) -> list[str] | None:
        self._interface_opened = datetime.now(UTC)
        return self._client.dialect.interactive()

    async def after_interactive(self) -> None:
        if self.setting.conversation or self.reporter.conversation:
            return
        cwd = str(self.setting.cwd)
        with suppress(ValueError, TypeError):
            command, env = self._client.command(), self._client.environment()
            found = await query(self, command, env, HELLO, "session/list", cwd=cwd)
            updated, session = max(
                (datetime.fromisoformat(one["updatedAt"].text), one["sessionId"].text)
                for one in found["sessions"]
            )
            if updated >= self._interface_opened:
                self.reporter.conversing(session)
