"""Gemini CLI's dialect of ACP."""

import json
import re
import uuid
from contextlib import suppress
from pathlib import Path

from forgebot_agents.drivers import limits, usage
from forgebot_agents.drivers.acp.dialect import Call, Dialect
from forgebot_agents.drivers.acp.gemini_record import ChatRecord
from forgebot_agents.drivers.acp.gemini_replies import ReplyLog, has_own_telemetry
from forgebot_agents.drivers.base import Setting
from forgebot_agents.drivers.fields import Fields
from forgebot_agents.drivers.jsonrpc import RpcError
from forgebot_agents.drivers.process import fill_command
from forgebot_agents.drivers.reporter import Reporter
from forgebot_agents.profiles import AGENTS
from forgebot_agents.wire import Usage

READING_TOOLS = ("read_file", "list_directory", "glob", "grep_search")
CHECKLIST_TOOL = "write_todos"
POLICY = """
[[rule]]
toolName = "*"
decision = "deny"
priority = 998

[[rule]]
toolName = {allowed}
decision = "allow"
priority = 999
"""
# The model's own thoughts cannot pass for this: the CLI puts `**` before each.
RETRY = re.compile(r"\[Retry (\d{1,4})/\d+\] (.*)\. Retrying in (\d{1,9})s\.\.\.", re.DOTALL)
INVALID_REPLY = re.compile(r"[A-Z]+(_[A-Z]+)+")
"""How it names a reply that it throws away, such as `SAFETY_BLOCKED`."""
SIGN_IN_PROMPTS = ("to authorize the application", "authentication page in your browser")


class Gemini(Dialect):
    """Gives Gemini CLI its options, and reads its retries out of the thoughts that it sends."""

    saves_unanswered_prompts = False
    forgets_cancelled_turns = True
    max_tokens_is_overflow = True

    def __init__(self, setting: Setting, reporter: Reporter) -> None:
        super().__init__(setting, reporter)
        self._retry_budget = limits.RetryBudget()
        self._invalid_reply = ""
        """What was wrong with the last reply, until a good one follows."""
        self._replies: ReplyLog | None = None
        self._record: ChatRecord | None = None
        self._reported: list[Usage] = []
        """This turn's requests, as far as the record has shown them."""

    def arguments(self) -> list[str]:
        if self.setting.conversation:  # A takeover or a kill may have left some.
            self._record_of(self.setting.conversation).remove_stray_files()
        return ["--acp", *self._options()]

    def environment(self) -> dict[str, str]:
        if has_own_telemetry(self.setting.env, self._state_folder()):
            return self.setting.env
        self._replies = ReplyLog(self.setting.scratch)
        return self.setting.env | self._replies.environment()

    def _state_folder(self) -> Path:
        env, [kind] = self.setting.env, AGENTS["gemini"].state_folders
        return self.setting.state_folder or kind.locate(Path(env["HOME"]), env).resolve()

    def _record_of(self, conversation: str) -> ChatRecord:
        return ChatRecord(self._state_folder(), conversation)

    def interactive(self) -> list[str]:
        conversation = self.setting.conversation or str(uuid.uuid4())
        self.reporter.conversing(conversation)
        which = "--resume" if self.setting.conversation else "--session-id"
        return [*self.setting.profile.command, f"{which}={conversation}", *self._options()]

    def _options(self) -> list[str]:
        options = fill_command(["--skip-trust", "--model={model}"], self.setting)
        if self.setting.read_only and self.setting.shell != "open":
            options += [f"--allowed-mcp-server-names={name}" for name in self.setting.tool_servers]
            return [*options, "--approval-mode=default", f"--policy={self._write_policy()}"]
        return [*options, "--approval-mode=yolo"]

    def _write_policy(self) -> Path:
        """Write the rules that leave it only reading tools and ours, and return their path.

        Its `plan` mode would refuse our tools, and tell the model to write a plan instead.
        """
        # Over ACP, a rule for one MCP server never matches. An option names the servers instead.
        allowed = [
            *READING_TOOLS,
            CHECKLIST_TOOL,
            *(["mcp_*"] if self.setting.tool_servers else []),
        ]
        path = self.setting.scratch / f".policy-{uuid.uuid4().hex}.toml"
        # A new file, since the agent could have put a link in the place of a known one.
        with path.open("x") as file:
            file.write(POLICY.format(allowed=json.dumps(allowed)))
        return path

    async def prepare(self, call: Call, session: str, opened: Fields) -> None:
        if self.setting.conversation:
            # It may still be replaying the history. Any answer, even a refusal, comes after that.
            with suppress(RpcError):
                await call("_forgebot/wait", {})
        self._record = self._record_of(session)
        self._record.remove_stray_files()
        list(self._record.new_requests())  # Earlier attempts have reported these.
        self._record.checklist = []
        if self._replies:
            self._replies.session = session

    async def report_usage(self, replies: list[Fields]) -> None:
        """Report the turn's last requests, and whatever else its sum has that the record lacks."""
        self._report_recorded()
        whole, reported, self._reported = self.usage_in(replies), self._reported, []
        read, written, cached = (
            max(0, (getattr(whole, name) or 0) - sum(getattr(each, name) or 0 for each in reported))
            for name in ("input_tokens", "output_tokens", "cache_read_tokens")
        )
        used = [one["model"].text for r in replies for one in r["_meta"]["quota"]["model_usage"]]
        if read or written:
            model = used[-1] if used else self.model
            self.reporter.spend(usage.from_figures(read, written, model=model, cached=cached))

    def _report_recorded(self) -> None:
        if self._record:
            for request in self._record.new_requests():
                self._reported.append(request)
                self.reporter.spend(request)
            self.reporter.checklist(self._record.checklist)

    def intercept(self, update: Fields) -> bool:
        kind = update["sessionUpdate"].text
        if self._replies:
            self._replies.note(update)
        if kind in ("tool_call", "usage_update"):
            self._report_recorded()
        if kind in ("agent_message_chunk", "tool_call"):
            self._invalid_reply = ""
        retry = RETRY.fullmatch(update["content"]["text"].text)
        if not (retry and kind == "agent_thought_chunk"):
            return False
        error, ending = retry[2], self.reporter.classify(retry[2])
        # It retries only limits that it knows to be short, however they are worded.
        ending = "rate_limit" if ending in limits.SPENT else ending
        if INVALID_REPLY.fullmatch(error):
            self._invalid_reply = error
        elif self._retry_budget.exhausted(ending, int(retry[1]), int(retry[3])):
            self.reporter.fail(error, known=ending, otherwise="overload")
            return True
        self.reporter.show("notice", retry[0])
        return True

    async def incomplete(self) -> str:
        # Once its retries are spent, it ends the turn as if all were well.
        if self._invalid_reply:
            return f"it was blocked or empty ({self._invalid_reply})"
        fault = await self._replies.take_fault() if self._replies else ""
        if fault is None:
            self.reporter.show("notice", "Gemini CLI did not log whether its reply is complete.")
        return fault or ""

    def receive_stray(self, line: str) -> None:
        # Without a valid login it asks a person for one, before it speaks the protocol.
        if any(words in line for words in SIGN_IN_PROMPTS):
            self.reporter.end("login", "Gemini CLI asks for a new sign-in.")

    def http_status(self, code: float | None) -> float | None:
        return None if code == 500 else code  # 500 also stands for any error that has no status.
