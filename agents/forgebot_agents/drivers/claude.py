"""Claude Code, through stream-json."""

import json
import os
import time
import uuid
from collections.abc import Callable

from forgebot_agents.drivers import claude_state, limits, resets, usage
from forgebot_agents.drivers.arguments import fill
from forgebot_agents.drivers.base import Setting
from forgebot_agents.drivers.fields import Fields, describe_call
from forgebot_agents.drivers.ledger import Ledger
from forgebot_agents.drivers.piped import Dialogue, Json, PipedDriver
from forgebot_agents.wire import Ending, Prompt

HEADLESS = ("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
READING_TOOLS = "Read,Grep,Glob"
ASKING_TOOLS = "Bash,Read,Edit,Write,NotebookEdit,WebFetch,WebSearch,Skill"
FIGURES = (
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
    """The options that the headless agent and its own interface share."""
    if setting.read_only:
        mode = ["dontAsk", f"--tools={READING_TOOLS}", "--strict-mcp-config"]
        mode.append("--setting-sources=user")  # A project's hooks could write.
    elif os.geteuid() == 0:
        # Claude Code refuses its bypass mode to root, so the tools are allowed by name.
        allowed = [ASKING_TOOLS, *(f"mcp__{name}" for name in setting.tool_servers)]
        mode = ["acceptEdits", f"--allowedTools={','.join(allowed)}"]
    else:
        mode = ["bypassPermissions"]
    which = "--resume" if setting.conversation else "--session-id"
    return [
        "--permission-mode",
        *mode,
        f"{which}={conversation}",
        *fill(["--model={model}"], setting),
        *_tool_servers(setting),
    ]


def _tool_servers(setting: Setting) -> list[str]:
    # Without `alwaysLoad`, the model would have to search for the tools first.
    servers = {
        name: {"command": program, "args": arguments, "alwaysLoad": True}
        for name, (program, *arguments) in setting.tool_servers.items()
    }
    return [f"--mcp-config={json.dumps({'mcpServers': servers})}"] if servers else []


class ClaudeDialogue(Dialogue):
    def __init__(self, setting: Setting, ledger: Ledger, write: Callable[[Json], None]) -> None:
        super().__init__(setting, ledger, write)
        self._conversation = setting.conversation or str(uuid.uuid4())
        self._sent: dict[str, Prompt] = {}
        self._absorbed: set[str] = set()
        """Messages that a turn has finished with, ahead of that turn's result."""
        self._working = False
        self._tracks_messages = False
        self._error: Ending | None = None
        self._reset_at: float | None = None
        self._patience = limits.Patience()

    def command(self) -> list[str]:
        return [
            *self.setting.profile.command,
            *HEADLESS,
            *options(self.setting, self._conversation),
        ]

    def open(self) -> None:
        """There is no handshake."""

    def advance(self) -> None:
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
                    self.ledger.show("result", block["content"].prose)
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
        self.spoken = True

    def _track(self, message: Fields) -> None:
        self._tracks_messages = True
        if (key := message["command_uuid"].text) not in self._sent:
            return
        match message["state"].text:
            case "started":
                self._working = True
                self.ledger.conversing(self._conversation)
                self.ledger.take(self._sent[key])
            case "completed":
                self._absorbed.add(key)
            case "cancelled":
                del self._sent[key]
                if message["idle"]:
                    self.ledger.end("failure", "Claude Code dropped the message unanswered")

    def _assistant(self, message: Fields) -> None:
        self._error = ERRORS.get(message["error"].text)
        if message["error"]:
            return  # The result repeats the text.
        for block in message["message"]["content"]:
            self.ledger.show("text", block["text"].text)
            self.ledger.show("thought", block["thinking"].text)
            self.ledger.show("tool", describe_call(block["name"].text, block["input"]))

    def _retrying(self, message: Fields) -> None:
        status = message["error_status"].number
        ending = ERRORS.get(message["error"].text, "overload")
        reason = f"{message['error'].text}, HTTP {status}" if status else "no answer"
        error = f"The model request failed ({reason})"
        delay = (message["retry_delay_ms"].number or 0) / 1000
        if self._patience.exhausted(ending, message["attempt"].number or 1, delay):
            # A long delay is the provider's; a short one is only Claude Code's backoff.
            asked = time.time() + delay if delay > limits.MAX_RETRY_SECONDS else None
            self.ledger.fail(error, known=ending, reset_at=self._reset_at or asked)
        else:
            self.ledger.show("notice", f"{error}. Trying again.")

    def _result(self, result: Fields) -> None:
        self._working = False
        # `total_cost_usd` and `modelUsage` are running totals, even across processes.
        models = result["model_usage_since_last_result"].values()
        self.ledger.spend(usage.known(*(usage.total(models, keys) for keys in FIGURES)))
        contained = self._absorbed | {key.text for key in result["user_message_uuids"]}
        prompts = [self._sent.pop(key) for key in list(self._sent) if key in contained]
        self._absorbed.clear()
        # A limit has the subtype "success" too.
        if result["is_error"] or result["subtype"].text != "success":
            self._failed(result)
        elif not self._tracks_messages and not result["origin"]:
            self.ledger.end("launch", "this Claude Code is too old to say which messages it read")
        elif not result["terminal_reason"].text.startswith("aborted"):
            self.ledger.complete(prompts, result["result"].text)

    def _failed(self, result: Fields) -> None:
        error = result["result"].text or "\n".join(item.text for item in result["errors"])
        if refusal := result["startup_failure_reason"].text:
            lost = refusal == "resume_target_not_found"
            self.ledger.end("lost_conversation" if lost else "launch", error)
            return
        self.ledger.fail(
            error,
            known="usage_limit" if result["api_error"].text == "usage_limit_reached" else None,
            status=result["api_error_status"].number,
            reset_at=resets.plausible(self._reset_at, time.time()),
            otherwise=self._error or "failure",
        )


class ClaudeDriver(PipedDriver):
    dialogue_type = ClaudeDialogue

    def interactive(self) -> list[str]:
        setting = self.setting
        claude_state.answer_first_run_dialogs(setting.env, setting.workspace)
        conversation = setting.conversation or str(uuid.uuid4())
        self._ledger.conversing(conversation)
        no_warning = '--settings={"skipDangerousModePermissionPrompt":true}'
        return [*setting.profile.command, *options(setting, conversation), no_warning]
