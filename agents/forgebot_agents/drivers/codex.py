"""Codex, through its app server."""

import itertools
import json
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from forgebot_agents.drivers import codex_reports, limits, query, resets, texts
from forgebot_agents.drivers.arguments import fill
from forgebot_agents.drivers.base import TOOL_VARIABLES, Setting
from forgebot_agents.drivers.fields import Fields
from forgebot_agents.drivers.ledger import Ledger
from forgebot_agents.drivers.piped import Dialogue, Json, PipedDriver
from forgebot_agents.drivers.usage import Meter
from forgebot_agents.wire import Prompt, Usage

HELLO = {"clientInfo": {"name": "forgebot", "version": "1"}}
METHOD_NOT_FOUND = -32601
MODEL_ITEMS = ("agentMessage", "reasoning", "commandExecution", "fileChange", "mcpToolCall", "plan")


def sandbox(setting: Setting) -> str:
    # Its `workspace-write` would keep the agent from committing.
    return "read-only" if setting.read_only else "danger-full-access"


def overrides(setting: Setting) -> Json:
    """Dotted keys of its config."""
    # Debian's /etc/profile would take `forgebot-agent` off a login shell's PATH.
    config: Json = {"allow_login_shell": False}
    for name, (program, *arguments) in setting.tool_servers.items():
        server: Json = {"command": program, "args": arguments, "env_vars": TOOL_VARIABLES}
        # Unless it is required, the first turn does not wait for it.
        server |= {"required": True, "default_tools_approval_mode": "approve"}
        config |= {f"mcp_servers.{name}.{key}": value for key, value in server.items()}
    return config


@dataclass
class Turn:
    id: str
    asked: bool
    read: list[Prompt] = field(default_factory=list)
    """Prompts that the model has had."""
    unread: list[Prompt] = field(default_factory=list)
    """Steers in the conversation, after which the model has not yet said anything."""
    steerable: bool = True
    answer: str = ""
    retries: int = 0
    last_retry: float = 0


class CodexDialogue(Dialogue):
    def __init__(self, setting: Setting, ledger: Ledger, write: Callable[[Json], None]) -> None:
        super().__init__(setting, ledger, write)
        self._ids = itertools.count(1)
        self._calls: dict[float | None, Callable[[Fields], None]] = {}
        self._thread = ""
        self._skills: set[str] = set()
        self._turn: Turn | None = None
        self._starting = False
        self._stopping = False
        self._sent: dict[str, list[Prompt]] = {}
        """Messages that are not yet in the conversation, by the id that we gave them."""
        self._meters: dict[tuple[str, str], Meter] = {}
        self._reset_at: float | None = None
        self._patience = limits.Patience()

    def command(self) -> list[str]:
        return [*self.setting.profile.command, "app-server"]

    def open(self) -> None:
        self._call("initialize", HELLO, self._initialized)

    def advance(self) -> None:
        # One call at a time, so that a refused steer keeps its place.
        if not self._thread or self._calls or self._starting:
            return
        if self._turn is None or self._turn.steerable:
            prompts, self.waiting = self.waiting, []
            self._submit(prompts, texts.not_a_mention(texts.joined(prompts), self._skills))

    @property
    def busy(self) -> bool:
        return self._starting or self._turn is not None

    def interrupt(self) -> None:
        self._stopping = True
        if self._turn:
            params = {"threadId": self._thread, "turnId": self._turn.id}
            self._call("turn/interrupt", params, lambda reply: None)

    def receive(self, message: Fields) -> None:
        method, params = message["method"].text, message["params"]
        if not method:
            if handle := self._calls.pop(message["id"].number, None):
                self.spoken = True
                handle(message)
        elif "id" in message.raw:
            error = {"code": METHOD_NOT_FOUND, "message": "Nobody is here to answer."}
            self.write({"id": message["id"].raw, "error": error})
        elif method == "account/rateLimits/updated":
            self._reset_at = codex_reports.reset_time(params["rateLimits"])
        elif method == "thread/tokenUsage/updated":
            self._count(params["threadId"].text, params["tokenUsage"])
        elif self._thread and params["threadId"].text == self._thread:  # Not a sub-agent's.
            self._notified(method, params)

    def _call(self, method: str, params: Json, handle: Callable[[Fields], None]) -> None:
        self._calls[number := next(self._ids)] = handle
        self.write({"id": number, "method": method, "params": params})

    def _initialized(self, reply: Fields) -> None:
        self.write({"method": "initialized"})
        setting, cwd = self.setting, str(self.setting.workspace)
        self._call("skills/list", {"cwds": [cwd]}, self._listed_skills)
        params: Json = {"cwd": cwd, "approvalPolicy": "never", "sandbox": sandbox(setting)}
        params["model"] = setting.profile.model
        params["config"] = overrides(setting)
        if setting.conversation:
            params |= {"threadId": setting.conversation, "excludeTurns": True}
        self._call("thread/resume" if setting.conversation else "thread/start", params, self._began)

    def _listed_skills(self, reply: Fields) -> None:
        folders = reply["result"]["data"]
        self._skills = {skill["name"].text for folder in folders for skill in folder["skills"]}

    def _began(self, reply: Fields) -> None:
        self._thread, error = reply["result"]["thread"]["id"].text, reply["error"]["message"].text
        if any(words in error for words in ("no rollout found", "invalid session id", "archived")):
            self.ledger.end("lost_conversation", error)
        elif not self._thread:
            self.ledger.fail(error, otherwise="launch")

    def _submit(self, prompts: list[Prompt], text: str) -> None:
        turn, key = self._turn, str(uuid.uuid4())
        self._sent[key] = prompts
        params: Json = {"threadId": self._thread, "clientUserMessageId": key}
        params["input"] = [{"type": "text", "text": text}]

        def answered(reply: Fields) -> None:
            if reply["error"] and turn:  # The turn ended first, or is one that takes no steers.
                turn.steerable = False
                self.waiting[:0] = self._sent.pop(key, [])
            elif reply["error"]:
                self._starting = False
                self.ledger.fail(reply["error"]["message"].text)

        if turn:
            self._call("turn/steer", {**params, "expectedTurnId": turn.id}, answered)
            return
        if self.setting.read_only:  # The agent still has to reach its thread.
            params["sandboxPolicy"] = {"type": "readOnly", "networkAccess": True}
        self._starting = True
        self._call("turn/start", params, answered)

    def _notified(self, method: str, params: Fields) -> None:
        if method == "turn/started":
            self._turn, self._starting = Turn(params["turn"]["id"].text, self._starting), False
            if self._stopping:
                self.interrupt()
        elif not (turn := self._turn):
            return
        elif method == "item/started":
            self._item_started(turn, params["item"])
        elif method == "item/completed":
            self.ledger.show(*codex_reports.completed(item := params["item"]))
            if item["type"].text == "agentMessage":
                turn.answer = item["text"].text or turn.answer
        elif method == "error" and params["willRetry"]:
            self._retrying(turn, params["error"])
        elif method == "turn/completed" and params["turn"]["id"].text == turn.id:
            self._turn = None
            self._finished(turn, params["turn"])

    def _item_started(self, turn: Turn, item: Fields) -> None:
        self.ledger.show(*codex_reports.started(item))
        if prompts := self._sent.pop(item["clientId"].text, None):
            self.ledger.conversing(self._thread)
            self.ledger.take(*prompts)
            (turn.read if turn.asked and not turn.read else turn.unread).extend(prompts)
        elif item["type"].text in MODEL_ITEMS:
            turn.read, turn.unread, turn.retries = turn.read + turn.unread, [], 0

    def _retrying(self, turn: Turn, error: Fields) -> None:
        text, known, status = codex_reports.read_error(error)
        # Codex does not say how long it will wait, so the time since the last retry stands in.
        waited = time.monotonic() - turn.last_retry if turn.retries else 0
        turn.retries, turn.last_retry = turn.retries + 1, time.monotonic()
        ending = known or self.ledger.judge(text, status)
        if ending and self._patience.exhausted(ending, turn.retries, waited):
            self._fail(error)
        else:
            self.ledger.show("notice", text)

    def _finished(self, turn: Turn, report: Fields) -> None:
        if report["status"].text != "completed":
            self._fail(report["error"] or Fields({"message": "Codex interrupted its turn"}))
            return
        if turn.asked and not turn.read:
            self.ledger.end("failure", "Codex ended its turn without reading the message")
        self.ledger.complete(turn.read, turn.answer)
        # A steer that Codex accepted but never put in the conversation went with the turn.
        self.waiting[:0] = itertools.chain.from_iterable(self._sent.values())
        self._sent.clear()
        if turn.unread and not self.ledger.over:
            self._submit(turn.unread, texts.NUDGE)

    def _fail(self, error: Fields) -> None:
        text, known, status = codex_reports.read_error(error)
        reset_at = resets.plausible(self._reset_at, time.time())
        self.ledger.fail(text, known=known, status=status, reset_at=reset_at)

    def _count(self, thread: str, usage: Fields) -> None:
        """Totals are repeated, and include earlier processes: a resumed thread opens with one."""

        def growth(name: str) -> int | None:
            total, last = usage["total"][name].number, usage["last"][name].number
            if total is None:
                return None
            baseline = total - (last or 0) if self._turn else total
            meter = self._meters.setdefault((thread, name), Meter(baseline))
            return int(meter.advance(total) or 0)

        read, written = growth("inputTokens"), growth("outputTokens")
        if read or written:
            self.ledger.spend(Usage(input_tokens=read, output_tokens=written))


class CodexDriver(PipedDriver):
    dialogue_type = CodexDialogue
    _interface_opened = 0.0

    def interactive(self) -> list[str]:
        setting, self._interface_opened = self.setting, time.time()
        folder = json.dumps(str(setting.workspace.resolve()), ensure_ascii=False)
        return [
            *setting.profile.command,
            *(["resume", setting.conversation] if setting.conversation else []),
            *("--no-daemon", "--ask-for-approval=never", f"--sandbox={sandbox(setting)}"),
            *("--config", f'projects={{{folder}={{trust_level="trusted"}}}}'),
            *("--config", "check_for_update_on_startup=false"),
            *(
                f"--config={key}={json.dumps(value, ensure_ascii=False)}"
                for key, value in overrides(setting).items()
            ),
            *fill(["--model={model}"], setting),
        ]

    async def after_interactive(self) -> None:
        if self.setting.conversation:
            return
        search = ("thread/list", {"cwd": str(self.setting.workspace), "limit": 1})
        command = self._dialogue.command()
        found = await query.ask(self, command, self.setting.env, ("initialize", HELLO), search)
        for thread in found["data"]:
            if (thread["updatedAt"].number or 0) >= int(self._interface_opened):
                self._ledger.conversing(thread["id"].text)
