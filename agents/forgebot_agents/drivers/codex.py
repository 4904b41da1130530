"""The driver for Codex, through its app server."""

import itertools
import json
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from forgebot_agents.drivers import checklists, codex_events, edits, limits, texts
from forgebot_agents.drivers.base import TOOL_VARIABLES, Setting
from forgebot_agents.drivers.fields import Fields, Json
from forgebot_agents.drivers.jsonrpc import JsonRpc, query
from forgebot_agents.drivers.piped import PipedDriver, ProtocolClient
from forgebot_agents.drivers.process import fill_command
from forgebot_agents.drivers.reporter import Reporter
from forgebot_agents.drivers.usage import RunningTotal, from_figures
from forgebot_agents.wire import Prompt

HELLO = {"clientInfo": {"name": "forgebot", "version": "1"}}
HEADLESS = {
    "tools.experimental_request_user_input.enabled": False,
    "tools.update_plan.enabled": True,
}
KEYED = {"name": "OpenAI", "env_key": "OPENAI_API_KEY"}
MODEL_ITEMS = ("agentMessage", "reasoning", "commandExecution", "fileChange", "mcpToolCall", "plan")


def sandbox(setting: Setting) -> str:
    """Return the mode of Codex's own sandbox for this run."""
    # Its `workspace-write` would keep the agent from committing.
    # Its bubblewrap does not start inside ours, which keeps the checkout read-only anyway.
    return "read-only" if setting.read_only and setting.shell != "open" else "danger-full-access"


def overrides(setting: Setting) -> Json:
    """Return the settings that replace those in Codex's config, by dotted key."""
    # Debian's /etc/profile would take `forgebot-agent` off a login shell's PATH.
    config: Json = {"allow_login_shell": False}
    if setting.profile.effort:
        config["model_reasoning_effort"] = setting.profile.effort
    if setting.read_only and setting.shell == "none":
        config |= {"features.shell_tool": False, "features.view_image": False}
    for name, (program, *arguments) in setting.tool_servers.items():
        server: Json = {"command": program, "args": arguments, "env_vars": TOOL_VARIABLES}
        # Unless it is required, the first turn does not wait for it.
        server |= {"required": True, "default_tools_approval_mode": "approve"}
        config |= {f"mcp_servers.{name}.{key}": value for key, value in server.items()}
    for name, url in setting.base_urls.items():
        if name == "openai":  # Its own provider takes no key from the environment.
            config["model_provider"] = name = "forgebot"
            config |= {f"model_providers.{name}.{key}": value for key, value in KEYED.items()}
        config[f"model_providers.{name}.base_url"] = url
    return config


@dataclass
class Turn:
    """The state of the turn that Codex is running. It is `asked` if we started it."""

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


class CodexClient(ProtocolClient):
    """Speaks the app server's JSON-RPC, for one Codex thread."""

    def __init__(self, setting: Setting, reporter: Reporter, write: Callable[[Json], None]) -> None:
        super().__init__(setting, reporter, write)
        self._rpc = JsonRpc(write)
        self._thread = ""
        self._model = setting.profile.model or ""
        self._skills: set[str] = set()
        self._turn: Turn | None = None
        self._starting = False
        self._stopping = False
        self._sent: dict[str, list[Prompt]] = {}
        """Messages that are not yet in the conversation, by the id that we gave them."""
        self._totals: dict[tuple[str, str], RunningTotal] = {}
        self._plan = limits.Plan()
        self._retry_budget = limits.RetryBudget()

    def command(self) -> list[str]:
        return [*self.setting.profile.command, "app-server"]

    def open(self) -> None:
        self._rpc.request("initialize", HELLO, self._initialized)

    def send_waiting(self) -> None:
        # One call at a time, so that a refused steer keeps its place.
        if not self._thread or self._rpc.pending or self._starting:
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
            self._rpc.request("turn/interrupt", params, lambda reply: None)

    def receive(self, message: Fields) -> None:
        method, params = self._rpc.receive(message), message["params"]
        if method == "account/rateLimits/updated":
            self._plan = codex_events.read_plan(params["rateLimits"])
        elif method == "thread/tokenUsage/updated":
            self._count(params["threadId"].text, params["tokenUsage"])
        elif self._thread and params["threadId"].text == self._thread:  # Not a sub-agent's.
            self._notified(method, params)

    def _initialized(self, reply: Fields) -> None:
        self.has_answered = True
        self._rpc.notify("initialized")
        setting, cwd = self.setting, str(self.setting.cwd)
        self._rpc.request("skills/list", {"cwds": [cwd]}, self._listed_skills)
        params: Json = {"cwd": cwd, "approvalPolicy": "never", "sandbox": sandbox(setting)}
        params["model"] = setting.profile.model
        params["config"] = overrides(setting) | HEADLESS
        if setting.conversation:
            params |= {"threadId": setting.conversation, "excludeTurns": True}
        self._rpc.request(
            "thread/resume" if setting.conversation else "thread/start", params, self._began
        )

    def _listed_skills(self, reply: Fields) -> None:
        folders = reply["result"]["data"]
        self._skills = {skill["name"].text for folder in folders for skill in folder["skills"]}

    def _began(self, reply: Fields) -> None:
        self._thread, error = reply["result"]["thread"]["id"].text, reply["error"]["message"].text
        self._model = reply["result"]["model"].text or self._model
        if any(words in error for words in ("no rollout found", "invalid session id", "archived")):
            self.reporter.end("lost_conversation", error)
        elif not self._thread:
            self.reporter.fail(error, otherwise="launch")

    def _submit(self, prompts: list[Prompt], text: str) -> None:
        """Send a message as a steer of the live turn, or else as a new turn."""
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
                self.reporter.fail(reply["error"]["message"].text)

        if turn:
            self._rpc.request("turn/steer", {**params, "expectedTurnId": turn.id}, answered)
            return
        if sandbox(self.setting) == "read-only":  # The agent still has to reach its thread.
            params["sandboxPolicy"] = {"type": "readOnly", "networkAccess": True}
        self._starting = True
        self._rpc.request("turn/start", params, answered)

    def _notified(self, method: str, params: Fields) -> None:
        """Handle a notification about our own thread."""
        if method == "turn/started":
            self._turn, self._starting = Turn(params["turn"]["id"].text, self._starting), False
            if self._stopping:
                self.interrupt()
        elif not (turn := self._turn):
            return
        elif method == "item/started":
            self._item_started(turn, params["item"])
        elif method == "item/completed":
            self.reporter.show(*codex_events.completed(item := params["item"]))
            if item["type"].text == "agentMessage":
                turn.answer = item["text"].text or turn.answer
        elif method == "turn/plan/updated":
            self.reporter.checklist(checklists.read(params["plan"], "step"))
        elif method == "error" and params["willRetry"]:
            self._retrying(turn, params["error"])
        elif method == "turn/completed" and params["turn"]["id"].text == turn.id:
            self._turn = None
            self._finished(turn, params["turn"])

    def _item_started(self, turn: Turn, item: Fields) -> None:
        self.reporter.show(*codex_events.started(item))
        for diff in edits.of_codex_item(item):
            self.reporter.show("edit", diff)
        if prompts := self._sent.pop(item["clientId"].text, None):
            self.reporter.conversing(self._thread)
            self.reporter.take(*prompts)
            (turn.read if turn.asked and not turn.read else turn.unread).extend(prompts)
        elif item["type"].text in MODEL_ITEMS:
            turn.read, turn.unread, turn.retries = turn.read + turn.unread, [], 0

    def _retrying(self, turn: Turn, error: Fields) -> None:
        text, known, status = codex_events.read_error(error)
        if codex_events.is_reconnecting(error):
            self.reporter.show("notice", text)
            return
        # Codex does not say how long it will wait, so the time since the last retry stands in.
        waited = time.monotonic() - turn.last_retry if turn.retries else 0
        turn.retries, turn.last_retry = turn.retries + 1, time.monotonic()
        ending = known or self.reporter.classify(text, status)
        if ending and self._retry_budget.exhausted(ending, turn.retries, waited):
            self._fail(error)
        else:
            self.reporter.show("notice", text)

    def _finished(self, turn: Turn, report: Fields) -> None:
        if report["status"].text != "completed":
            self._fail(report["error"] or Fields({"message": "Codex interrupted its turn"}))
            return
        if turn.asked and not turn.read:
            self.reporter.end("failure", "Codex ended its turn without reading the message")
        self.reporter.complete(turn.read, turn.answer)
        # A steer that Codex accepted but never put in the conversation went with the turn.
        self.waiting[:0] = itertools.chain.from_iterable(self._sent.values())
        self._sent.clear()
        if turn.unread and not self.reporter.closed:
            self._submit(turn.unread, texts.NUDGE)

    def _fail(self, error: Fields) -> None:
        text, known, status = codex_events.read_error(error)
        self.reporter.fail(text, known=known, status=status, plan=self._plan)

    def _count(self, thread: str, usage: Fields) -> None:
        """Report the growth of a thread's token totals.

        Totals are repeated, and include earlier processes: a resumed thread opens with one.
        """

        def new_tokens(name: str) -> int | None:
            total, last = usage["total"][name].number, usage["last"][name].number
            if total is None:
                return None
            baseline = total - (last or 0) if self._turn else total
            running = self._totals.setdefault((thread, name), RunningTotal(baseline))
            return int(running.growth(total) or 0)

        read, written = new_tokens("inputTokens"), new_tokens("outputTokens")
        cached, stored = new_tokens("cachedInputTokens"), new_tokens("cacheWriteInputTokens")
        if read or written:
            self.reporter.spend(
                from_figures(read, written, model=self._model, cached=cached, cache_written=stored)
            )


class CodexDriver(PipedDriver):
    """Runs Codex, as an app server or in its own interface."""

    client_type = CodexClient
    _interface_opened = 0.0

    def interactive(self) -> list[str]:
        setting, self._interface_opened = self.setting, time.time()
        toml = json.JSONEncoder(ensure_ascii=False).encode
        folder = toml(str(setting.cwd.resolve()))
        return [
            *setting.profile.command,
            *(["resume", setting.conversation] if setting.conversation else []),
            *("--no-daemon", "--ask-for-approval=never", f"--sandbox={sandbox(setting)}"),
            *("--config", f'projects={{{folder}={{trust_level="trusted"}}}}'),
            *("--config", "check_for_update_on_startup=false"),
            *(f"--config={key}={toml(value)}" for key, value in overrides(setting).items()),
            *fill_command(["--model={model}"], setting),
        ]

    async def after_interactive(self) -> None:
        if self.setting.conversation:
            return
        command, cwd = self._client.command(), str(self.setting.cwd)
        # An empty list of providers stands for all of them.
        wanted: Json = {"cwd": cwd, "limit": 1, "modelProviders": []}
        found = await query(self, command, self.setting.env, HELLO, "thread/list", **wanted)
        for thread in found["data"]:
            if (thread["updatedAt"].number or 0) >= int(self._interface_opened):
                self.reporter.conversing(thread["id"].text)
