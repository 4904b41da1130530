"""The driver for Claude Code, through its stream-json protocol."""

import json
import os
import time
import uuid
from collections.abc import Callable

from forgebot_agents.drivers import claude_first_run, limits, usage
from forgebot_agents.drivers.base import Setting
from forgebot_agents.drivers.fields import Fields, Json, describe_call
from forgebot_agents.drivers.piped import PipedDriver, ProtocolClient
from forgebot_agents.drivers.process import fill_command
from forgebot_agents.drivers.reporter import Reporter
from forgebot_agents.wire import Ending, Prompt

HEADLESS = ("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
READING_TOOLS = "Read,Grep,Glob"
ROOT_TOOLS = "Bash,Read,Edit,Write,NotebookEdit,WebFetch,WebSearch,Skill"
USAGE_KEYS = (
    ["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"],
    ["outputTokens"],
    ["costUSD"],
)
ERRORS: dict[str, Ending] = {
    "rate_limit": "rate_limit",
    "billing_error": "quota",
    "overloaded": "overload",
    "server_error": "overload",
    "authentication_failed": "login",
}


def options(setting: Setting, conversation: str) -> list[str]:
    """Return the options that the headless agent and its own interface share."""
    if setting.read_only:
        # Its reading tools need no permission in the checkout, and get none outside it.
        allowed = [f"mcp__{name}" for name in setting.tool_servers]
        tools = READING_TOOLS
        if setting.shell == "open":
            allowed.append(tools := f"{READING_TOOLS},Bash")
        mode = ["dontAsk", f"--tools={tools}", f"--allowedTools={','.join(allowed)}"]
        mode.append("--strict-mcp-config")
        mode.append("--setting-sources=user")  # A project's hooks could write.
    elif os.geteuid() == 0:
        # Claude Code refuses its bypass mode to root, so the tools are allowed by name.
        allowed = [ROOT_TOOLS, *(f"mcp__{name}" for name in setting.tool_servers)]
        mode = ["acceptEdits", f"--allowedTools={','.join(allowed)}"]
    else:
        mode = ["bypassPermissions"]
    which = "--resume" if setting.conversation else "--session-id"
    model = fill_command(["--model={model}"], setting)
    return ["--permission-mode", *mode, f"{which}={conversation}", *model, *_tool_servers(setting)]


def _tool_servers(setting: Setting) -> list[str]:
    # Without `alwaysLoad`, the model would have to search for the tools first.
    servers = {
        name: {"command": program, "args": arguments, "alwaysLoad": True}
        for name, (program, *arguments) in setting.tool_servers.items()
    }
    return [f"--mcp-config={json.dumps({'mcpServers': servers})}"] if servers else []


class ClaudeClient(ProtocolClient):
    """Speaks Claude Code's stream-json, following each message by the id that we gave it."""

    def __init__(self, setting: Setting, reporter: Reporter, write: Callable[[Json], None]) -> None:
        super().__init__(setting, reporter, write)
        self._conversation = setting.conversation or str(uuid.uuid4())
        self._sent: dict[str, Prompt] = {}
        self._answered: set[str] = set()
        """Messages that a turn has finished with, ahead of that turn's result."""
        self._working = False
        self._tracks_messages = False
        self._error: Ending | None = None
        self._reset_at: float | None = None
        self._retry_budget = limits.RetryBudget()

    def command(self) -> list[str]:
        arguments = options(self.setting, self._conversation)
        return [*self.setting.profile.command, *HEADLESS, *arguments]

    def send_waiting(self) -> None:
        while self.waiting:
            prompt = self.waiting.pop(0)
            # Not the prompt's id: one that comes again after a crash would be dropped as a repeat.
            self._sent[key := str(uuid.uuid4())] = prompt
            message = {"role": "user", "content": prompt.text}
            # `client_composed` makes `/clear` and `@file` plain text.
            self.write({"type": "user", "uuid": key, "client_composed": True, "message": message})

    @property
    def busy(self) -> bool:
        return self._working or bool(self._sent)

    def interrupt(self) -> None:
        request = {"subtype": "interrupt", "cancel_queued": True}
        self.write({"type": "control_request", "request_id": "stop", "request": request})

    def receive(self, message: Fields) -> None:
        match message["type"].text:
            case "command_lifecycle":
                self._track(message)
            case "assistant":
                self._assistant(message)
            case "user":
                for block in message["message"]["content"]:
                    self.reporter.show("result", block["content"].prose)
            case "rate_limit_event":
                info = message["rate_limit_info"]
                rejected = info["status"].text == "rejected"
                self._reset_at = info["resetsAt"].number if rejected else None
            case "system" if message["subtype"].text == "api_retry":
                self._retrying(message)
            case "system":
                self._working |= message["subtype"].text == "init"
            case "result":
                self._result(message)
            case _:
                return
        self.has_answered = True

    def _track(self, message: Fields) -> None:
        """Follow one of our messages as Claude Code starts, completes or cancels it."""
        self._tracks_messages = True
        if (key := message["command_uuid"].text) not in self._sent:
            return
        match message["state"].text:
            case "started":
                self._working = True
                self.reporter.conversing(self._conversation)
                self.reporter.take(self._sent[key])
            case "completed":
                self._answered.add(key)
            case "cancelled":
                del self._sent[key]
                if message["idle"]:
                    self.reporter.end("failure", "Claude Code dropped the message unanswered")

    def _assistant(self, message: Fields) -> None:
        self._error = ERRORS.get(message["error"].text)
        if message["error"]:
            return  # The result repeats the text.
        for block in message["message"]["content"]:
            self.reporter.show("text", block["text"].text)
            self.reporter.show("thought", block["thinking"].text)
            self.reporter.show("tool", describe_call(block["name"].text, block["input"]))

    def _retrying(self, message: Fields) -> None:
        """Show that Claude Code is retrying a request, or give up if that takes too long."""
        status = message["error_status"].number
        ending = ERRORS.get(message["error"].text, "overload")
        reason = f"{message['error'].text}, HTTP {status}" if status else "no answer"
        error = f"The model request failed ({reason})"
        delay = (message["retry_delay_ms"].number or 0) / 1000
        if self._retry_budget.exhausted(ending, message["attempt"].number or 1, delay):
            # A long delay is the provider's; a short one is only Claude Code's backoff.
            asked = time.time() + delay if delay > limits.MAX_RETRY_SECONDS else None
            self.reporter.fail(error, known=ending, reset_at=self._reset_at or asked)
        else:
            self.reporter.show("notice", f"{error}. Trying again.")

    def _result(self, result: Fields) -> None:
        """Handle the end of a turn: report its usage, and its answer or error."""
        self._working = False
        # `total_cost_usd` and `modelUsage` are running totals, even across processes.
        models = result["model_usage_since_last_result"].values()
        self.reporter.spend(usage.from_figures(*(usage.total(models, keys) for keys in USAGE_KEYS)))
        contained = self._answered | {key.text for key in result["user_message_uuids"]}
        prompts = [self._sent.pop(key) for key in list(self._sent) if key in contained]
        self._answered.clear()
        # A limit has the subtype "success" too.
        if result["is_error"] or result["subtype"].text != "success":
            self._failed(result)
        elif not self._tracks_messages and not result["origin"]:
            self.reporter.end("launch", "this Claude Code is too old to say which messages it read")
        elif not result["terminal_reason"].text.startswith("aborted"):
            self.reporter.complete(prompts, result["result"].text)

    def _failed(self, result: Fields) -> None:
        error = result["result"].text or "\n".join(item.text for item in result["errors"])
        if refusal := result["startup_failure_reason"].text:
            lost = refusal == "resume_target_not_found"
            self.reporter.end("lost_conversation" if lost else "launch", error)
            return
        self.reporter.fail(
            error,
            known="usage_limit" if result["api_error"].text == "usage_limit_reached" else None,
            status=result["api_error_status"].number,
            reset_at=limits.plausible_reset(self._reset_at, time.time()),
            otherwise=self._error or "failure",
        )


class ClaudeDriver(PipedDriver):
    """Runs Claude Code, headless or in its own interface."""

    client_type = ClaudeClient

    def interactive(self) -> list[str]:
        setting = self.setting
        claude_first_run.answer_first_run_dialogs(setting.env, setting.workspace)
        conversation = setting.conversation or str(uuid.uuid4())
        self.reporter.conversing(conversation)
        no_warning = '--settings={"skipDangerousModePermissionPrompt":true}'
        return [*setting.profile.command, *options(setting, conversation), no_warning]
