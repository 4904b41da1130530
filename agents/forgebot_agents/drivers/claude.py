"""The driver for Claude Code, through its stream-json protocol."""

import asyncio
import json
import os
import time
import uuid
from collections.abc import Callable

from forgebot_agents.drivers import (
    checklists,
    claude_background,
    claude_first_run,
    edits,
    limits,
    usage,
)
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
TURN_USAGE_KEYS = (
    ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"],
    ["output_tokens"],
)
CHARACTERS_IN_A_TOKEN = 4
ERRORS: dict[str, Ending] = {
    "rate_limit": "rate_limit",
    "billing_error": "quota",
    "overloaded": "overload",
    "server_error": "overload",
    "authentication_failed": "login",
    "oauth_org_not_allowed": "login",
    "account_on_hold": "login",
    "verification_required": "login",
    "cloud_credential_error": "login",
}
OVERFLOWS = ("prompt_too_long", "blocking_limit", "rapid_refill_breaker")
# These wait for a person, or for a time when the run is long over.
UNUSABLE_TOOLS = "AskUserQuestion,EnterPlanMode,ExitPlanMode,ScheduleWakeup,CronCreate"
# Without these it neither says when its background work is done, nor keeps a to-do list.
VARIABLES = {"CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1", "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}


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
    model = fill_command(["--model={model}", "--effort={effort}"], setting)
    return ["--permission-mode", *mode, f"{which}={conversation}", *model, *_tool_servers(setting)]


def _settings(setting: Setting, **values: object) -> list[str]:
    """Return the option that overrides Claude Code's settings files. It takes only one."""
    if url := setting.base_urls.get("anthropic"):
        values["env"] = {"ANTHROPIC_BASE_URL": url}  # Those files win over the environment.
    return [f"--settings={json.dumps(values)}"] if values else []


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
        self._plan = limits.Plan()
        self._retry_budget = limits.RetryBudget()
        self._cost = usage.RunningTotal(None if setting.conversation else 0)
        self._replies: set[str] = set()
        """The ids of this turn's replies. Each of a reply's blocks repeats its usage."""
        self._held = claude_background.HeldAnswer()
        self._tasks = checklists.ClaudeTasks()
        self._reports_state = False
        self._grace: asyncio.TimerHandle | None = None
        self._reminder = ""
        """The id of our question about background commands, until its turn has ended."""

    def command(self) -> list[str]:
        arguments = options(self.setting, self._conversation)
        arguments.append(f"--disallowedTools={UNUSABLE_TOOLS}")
        return [*self.setting.profile.command, *HEADLESS, *arguments, *_settings(self.setting)]

    def environment(self) -> dict[str, str]:
        return VARIABLES | self.setting.env

    def send_waiting(self) -> None:
        while self.waiting:
            prompt = self.waiting.pop(0)
            self._sent[self._say(prompt.text)] = prompt

    def _say(self, text: str) -> str:
        """Send a message, and return its id."""
        # Not the prompt's id: one that comes again after a crash would be dropped as a repeat.
        key, message = str(uuid.uuid4()), {"role": "user", "content": text}
        # `client_composed` makes `/clear` and `@file` plain text.
        self.write({"type": "user", "uuid": key, "client_composed": True, "message": message})
        return key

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
                if not message["parent_tool_use_id"]:
                    self.reporter.checklist(self._tasks.returned(message["tool_use_result"]))
            case "rate_limit_event":
                info = message["rate_limit_info"]
                # On paid overflow the plan says "rejected", but requests are served.
                is_paid = bool(info["isUsingOverage"])
                is_full = info["status"].text == "rejected" and not is_paid
                self._plan = limits.Plan(info["resetsAt"].number if is_full else None, is_paid)
            case "system":
                self._system(message)
            case "result":
                self._result(message)
            case _:
                return
        self.has_answered = True

    def _system(self, message: Fields) -> None:
        match message["subtype"].text:
            case "init":
                self._working = True
            case "api_retry":
                self._retrying(message)
            case "background_tasks_changed":
                self._held.set_tasks(message["tasks"])
            case "session_state_changed":
                self._reports_state = True
                if self._grace:
                    self._grace.cancel()
                if message["state"].text == "idle":
                    self._idle()

    def _idle(self) -> None:
        """Give the answer, or wait for background commands. Subagents have all ended by now."""
        if self._reminder or self._sent or not self._held.prompts or self.reporter.closed:
            return
        if self._held.needs_reminder:
            self.reporter.show("notice", "Waiting for its background commands.")
            loop = asyncio.get_running_loop()
            self._grace = loop.call_later(claude_background.GRACE_SECONDS, self._remind)
        else:
            self.reporter.complete(*self._held.release())

    def _remind(self) -> None:
        if not self._held.needs_reminder:
            self._idle()
        elif not (self._sent or self.reporter.closed):
            self._reminder = self._say(self._held.remind())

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
        is_subagent = bool(message["parent_tool_use_id"])
        if not is_subagent:
            self._error = ERRORS.get(message["error"].text)
        if message["error"]:
            return  # The result repeats the text.
        self._report_interim_usage(message["message"])
        for block in message["message"]["content"]:
            self.reporter.show("text", block["text"].text)
            self.reporter.show("thought", block["thinking"].text)
            self.reporter.show("tool", describe_call(block["name"].text, block["input"]))
            self.reporter.show("edit", edits.of_call(block["name"].text, block["input"]))
            self._tasks.called(block["name"].text, block["input"])
            self._held.used_a_tool |= block["type"].text == "tool_use"

    def _retrying(self, message: Fields) -> None:
        """Show that Claude Code is retrying a request, or give up if that takes too long."""
        status = message["error_status"].number
        ending = ERRORS.get(message["error"].text, "overload")
        code = message["error"].text
        reason = f"{code}, HTTP {status}" if status else code if ending == "login" else "no answer"
        error = f"The model request failed ({reason})"
        delay = (message["retry_delay_ms"].number or 0) / 1000
        attempt = message["attempt"].number or 1
        # After its last try it says what is wrong, such as which credentials it lacks.
        ends_soon = attempt == message["max_retries"].number and delay <= limits.MAX_RETRY_SECONDS
        if self._retry_budget.exhausted(ending, attempt, delay) and not ends_soon:
            # A long delay is the provider's; a short one is only Claude Code's backoff.
            asked = time.time() + delay if delay > limits.MAX_RETRY_SECONDS else None
            self.reporter.fail(
                error, known=self._with_plan(ending), reset_at=asked, plan=self._plan
            )
        else:
            self.reporter.show("notice", f"{error}. Trying again.")

    def _result(self, result: Fields) -> None:
        """Handle the end of a turn: report its usage, and its answer or error."""
        self._working = False
        self._report_usage(result)
        contained = self._answered | {key.text for key in result["user_message_uuids"]}
        prompts = [self._sent.pop(key) for key in list(self._sent) if key in contained]
        self._answered.clear()
        was_reminded = self._reminder in contained
        self._reminder = "" if was_reminded else self._reminder
        # A limit has the subtype "success" too.
        if result["is_error"] or result["subtype"].text != "success":
            self._failed(result)
        elif not self._tracks_messages and not result["origin"]:
            self.reporter.end("launch", "this Claude Code is too old to say which messages it read")
        elif not result["terminal_reason"].text.startswith("aborted"):
            # A model that only answers the reminder has nothing to add to what it said before.
            if prompts or not was_reminded or self._held.used_a_tool:
                self._held.add(prompts, result["result"].text)
            if not (self._held.saw_tasks and self._reports_state):
                self.reporter.complete(*self._held.release())

    def _report_interim_usage(self, reply: Fields) -> None:
        """Report a block's tokens. A reply's usage dates from its start, before any output."""
        figures = Fields() if reply["id"].text in self._replies else reply["usage"]
        self._replies.add(reply["id"].text)
        texts = (
            b["text"].text + b["thinking"].text + str(b["input"].raw or "")
            for b in reply["content"]
        )
        rough = usage.from_figures(
            usage.total([figures], TURN_USAGE_KEYS[0]),
            sum(map(len, texts)) // CHARACTERS_IN_A_TOKEN,
            model=reply["model"].text,
            cached=figures["cache_read_input_tokens"].number,
            cache_written=figures["cache_creation_input_tokens"].number,
        )
        self.reporter.spend_for_now(rough)

    def _report_usage(self, result: Fields) -> None:
        self._replies.clear()
        # `total_cost_usd` is a running total, even across processes.
        cost = self._cost.growth(result["total_cost_usd"].number)
        if "model_usage_since_last_result" in result:
            models = result["model_usage_since_last_result"].values()
            figures = [usage.total(models, keys) for keys in USAGE_KEYS]
        else:
            # That field is undocumented. These are not, but they leave out subagents' tokens.
            figures = [*(usage.total([result["usage"]], keys) for keys in TURN_USAGE_KEYS), cost]
            if cost is None and "total_cost_usd" in result:
                self.reporter.show("notice", "This Claude Code does not say what this turn cost.")
        self.reporter.spend(usage.from_figures(*figures))

    def _with_plan(self, ending: Ending) -> Ending:
        """Turn a rate limit into a usage limit if the subscription's window is known to be full."""
        is_full = limits.plausible_reset(self._plan.resets_at, time.time())
        return "usage_limit" if ending == "rate_limit" and is_full else ending

    def _failed(self, result: Fields) -> None:
        error = result["result"].text or "\n".join(item.text for item in result["errors"])
        if refusal := result["startup_failure_reason"].text:
            lost = refusal == "resume_target_not_found"
            self.reporter.end("lost_conversation" if lost else "launch", error)
            return
        worded = self.reporter.classify(error, result["api_error_status"].number)
        if result["api_error"].text == "usage_limit_reached":
            worded = "usage_limit"
        elif result["terminal_reason"].text in OVERFLOWS:
            worded = "overflow"
        # Its code decides, unless the words name what it has no code for.
        is_finer = worded == "unavailable" or (worded in limits.SPENT and self._error != "login")
        ending = worded if is_finer else self._error or worded
        known = ending and self._with_plan(ending)
        self.reporter.fail(error, known=known, plan=self._plan)


class ClaudeDriver(PipedDriver):
    """Runs Claude Code, headless or in its own interface."""

    client_type = ClaudeClient

    def interactive(self) -> list[str]:
        setting = self.setting
        outside = {"CLAUDE_CONFIG_DIR": str(setting.state_folder)} if setting.state_folder else {}
        claude_first_run.answer_first_run_dialogs(setting.env | outside, setting.cwd)
        conversation = setting.conversation or str(uuid.uuid4())
        self.reporter.conversing(conversation)
        no_warning = _settings(setting, skipDangerousModePermissionPrompt=True)
        return [*setting.profile.command, *options(setting, conversation), *no_warning]
