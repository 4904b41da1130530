"""Gemini CLI's dialect of ACP."""

import re
import uuid
from contextlib import suppress

from forgebot_agents.drivers import limits
from forgebot_agents.drivers.acp.dialect import Call, Dialect
from forgebot_agents.drivers.base import Setting
from forgebot_agents.drivers.fields import Fields
from forgebot_agents.drivers.jsonrpc import RpcError
from forgebot_agents.drivers.process import fill_command
from forgebot_agents.drivers.reporter import Reporter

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
        mode = "plan" if self.setting.read_only else "yolo"
        return fill_command(
            ["--skip-trust", f"--approval-mode={mode}", "--model={model}"], self.setting
        )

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
