"""Gemini CLI's dialect of ACP."""

import json
import re
import uuid
from contextlib import suppress
from pathlib import Path

from forgebot_agents.drivers import limits
from forgebot_agents.drivers.acp.dialect import Call, Dialect
from forgebot_agents.drivers.base import Setting
from forgebot_agents.drivers.fields import Fields
from forgebot_agents.drivers.jsonrpc import RpcError
from forgebot_agents.drivers.process import fill_command
from forgebot_agents.drivers.reporter import Reporter

READING_TOOLS = ("read_file", "list_directory", "glob", "grep_search")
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


class Gemini(Dialect):
    """Gives Gemini CLI its options, and reads its retries out of the thoughts that it sends."""

    saves_unanswered_prompts = False
    forgets_cancelled_turns = True

    def __init__(self, setting: Setting, reporter: Reporter) -> None:
        super().__init__(setting, reporter)
        self._retry_budget = limits.RetryBudget()

    def arguments(self) -> list[str]:
        return ["--acp", *self._options()]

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
        allowed = [*READING_TOOLS, *(["mcp_*"] if self.setting.tool_servers else [])]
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

    def intercept(self, update: Fields) -> bool:
        thought = update["sessionUpdate"].text == "agent_thought_chunk"
        if not (thought and (retry := RETRY.fullmatch(update["content"]["text"].text))):
            return False
        error = retry[2]
        if self._retry_budget.exhausted(
            self.reporter.classify(error), int(retry[1]), int(retry[3])
        ):
            self.reporter.fail(error, otherwise="overload")
        else:
            self.reporter.show("notice", retry[0])
        return True

    def http_status(self, code: float | None) -> float | None:
        return None if code == 500 else code  # 500 also stands for any error that has no status.
