"""The driver for pi, through its RPC mode."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass

from forgebot_agents.drivers import edits, limits, texts, usage
from forgebot_agents.drivers.base import TOOL_VARIABLES, Setting
from forgebot_agents.drivers.fields import Fields, Json, describe_call
from forgebot_agents.drivers.piped import PipedDriver, ProtocolClient
from forgebot_agents.drivers.reporter import OUTPUT_LIMIT, Reporter
from forgebot_agents.wire import Prompt

READING_TOOLS = ("read", "grep", "find", "ls")


def options(setting: Setting, conversation: str) -> list[str]:
    """Return the options that pi's RPC mode and its own interface share."""
    # `--session-id` would quietly make a lost conversation anew.
    which = "--session" if setting.conversation else "--session-id"
    model = ["--model", setting.profile.model] if setting.profile.model else []
    model += ["--thinking", setting.profile.effort] if setting.profile.effort else []
    rights = _read_only(setting) if setting.read_only else ["--approve"]
    return [which, conversation, *model, *rights, *_extension(setting)]


def _read_only(setting: Setting) -> list[str]:
    servers = [f"mcp__{name}__*" for name in setting.tool_servers]
    tools = [*READING_TOOLS, *servers, *(["bash"] if setting.shell == "open" else [])]
    # Naming our servers leaves out the account's own. `--no-mcp` would turn off ours too.
    return ["--tools", ",".join(tools), "--no-approve", *([] if servers else ["--no-mcp"])]


def _extension(setting: Setting) -> list[str]:
    """Write an extension with the MCP servers and base URLs, and return the options to load it.

    That is pi's only way to take them for one process alone.
    """
    if not (setting.tool_servers or setting.base_urls):
        return []
    env = ", ".join(f"{name}: process.env.{name} ?? ''" for name in TOOL_VARIABLES)
    lines = ["export default (pi) => {"]
    for name, (program, *arguments) in setting.tool_servers.items():
        server = json.dumps({"command": program, "args": arguments, "exposure": "direct"})
        lines.append(f"pi.registerMcpServer({json.dumps(name)}, {{...{server}, env: {{{env}}}}});")
    for name, url in setting.base_urls.items():
        lines.append(f"pi.registerProvider({json.dumps(name)}, {json.dumps({'baseUrl': url})});")
    extension = setting.scratch / f".tools-{uuid.uuid4().hex}.js"
    # A new file, since the agent could have put a link in the place of a known one.
    with extension.open("x") as file:
        file.write("\n".join([*lines, "};"]))
    return ["--extension", str(extension)]


@dataclass
class Message:
    """A message on its way to pi. `disposition` is pi's word for what it did with it."""

    id: str
    text: str
    prompts: list[Prompt]
    disposition: str = ""

    def is_echoed_by(self, text: str) -> bool:
        """Return whether a user message that pi reports is this one.

        An extension may have reworded it, but the message that starts a turn comes first.
        """
        return self.disposition == "started" or self.text.strip() in text


class PiClient(ProtocolClient):
    """Speaks pi's RPC mode, with one message on its way at a time."""

    def __init__(self, setting: Setting, reporter: Reporter, write: Callable[[Json], None]) -> None:
        super().__init__(setting, reporter, write)
        self._conversation = setting.conversation or str(uuid.uuid4())
        self._sent: Message | None = None
        """The message on its way. There is only one, since pi gives messages no ids."""
        self._read: list[Prompt] = []
        self._unread: list[Prompt] = []
        """Prompts in the conversation to which the model has not yet replied."""
        self._reply = Fields()
        self._working = False
        self._last_retried = ""
        """The error for which pi has used the last of its retries."""
        self._retry_budget = limits.RetryBudget()

    def command(self) -> list[str]:
        arguments = options(self.setting, self._conversation)
        return [*self.setting.profile.command, "--mode", "rpc", *arguments]

    def send_waiting(self) -> None:
        if not self._sent:
            prompts, self.waiting = self.waiting, []
            text = texts.not_a_command(texts.joined(prompts))
            self._sent = Message(str(uuid.uuid4()), text, prompts)
            # Unlike the `steer` command, this also starts a turn when there is none.
            steer = {"type": "prompt", "streamingBehavior": "steer"}
            self.write({"id": self._sent.id, **steer, "message": text})

    @property
    def busy(self) -> bool:
        return self._working

    def interrupt(self) -> None:
        self.write({"type": "clear_queue"})
        self.write({"type": "abort"})

    def receive(self, message: Fields) -> None:
        match message["type"].text:
            case "response":
                self._responded(message)
            case "agent_start":
                self._working = True
            case "message_end":
                self._message(message["message"])
            case "auto_retry_start":
                self._retrying(message)
            case "agent_settled":
                self._settled(aborted=bool(message["aborted"]))
            case "extension_ui_request":
                refusal = {"type": "extension_ui_response", "cancelled": True}
                self.write({**refusal, "id": message["id"].text})
            case _:
                return
        self.has_answered = True

    async def close(self, stderr: str) -> None:
        if not self.has_answered and "No session found" in stderr:
            self.reporter.end("lost_conversation", stderr)

    def _responded(self, response: Fields) -> None:
        if not (sent := self._sent) or response["id"].text != sent.id:
            return
        if not response["success"]:
            self.reporter.fail(response["error"].text)
        elif response["command"].text == "clear_queue":
            if response["data"]["steering"] or not self._working:
                self.waiting[:0], self._sent = sent.prompts, None
        elif response["data"]["disposition"].text == "handled":
            self.reporter.end("failure", "one of pi's extensions kept the message from the model")
        else:
            sent.disposition = response["data"]["disposition"].text
            self._unqueue_steer()

    def _unqueue_steer(self) -> None:
        """Take back a steer that was queued as the turn ended, since pi would leave it there."""
        if self._sent and self._sent.disposition == "queued" and not self._working:
            self.write({"id": self._sent.id, "type": "clear_queue"})

    def _message(self, message: Fields) -> None:
        match message["role"].text:
            case "user" if self._sent and self._sent.is_echoed_by(message["content"].prose):
                self.reporter.take(*self._sent.prompts)
                self._unread += self._sent.prompts
                self._sent = None
            case "toolResult":
                self.reporter.show("result", message["content"].prose)
            case "assistant":
                self._replied(message)

    def _replied(self, reply: Fields) -> None:
        self._reply = reply
        # pi writes the conversation's file with the first reply.
        self.reporter.conversing(self._conversation)
        figures = reply["usage"]
        if figures["totalTokens"].number:
            read = usage.total([figures], ["input", "cacheRead", "cacheWrite"])
            # A model whose price pi does not know costs 0.
            cost = figures["cost"]["total"].number or None
            spent = usage.from_figures(
                read,
                figures["output"].number,
                cost,
                model="/".join(filter(None, (reply["provider"].text, reply["model"].text))),
                cached=figures["cacheRead"].number,
                cache_written=figures["cacheWrite"].number,
            )
            self.reporter.spend(spent)
        if reply["stopReason"].text not in ("error", "aborted"):
            self._read, self._unread = self._read + self._unread, []
            self._last_retried = ""
        for block in reply["content"]:
            self.reporter.show("text", block["text"].text)
            self.reporter.show("thought", block["thinking"].text)
            self.reporter.show("tool", describe_call(block["name"].text, block["arguments"]))
            self.reporter.show("edit", edits.of_call(block["name"].text, block["arguments"]))

    def _retrying(self, retry: Fields) -> None:
        error, delay = retry["errorMessage"].text, (retry["delayMs"].number or 0) / 1000
        attempt = retry["attempt"].number or 1
        self._last_retried = error if attempt == retry["maxAttempts"].number else ""
        # pi retries only what it takes for a passing fault of the network or the provider.
        ending = self.reporter.classify(error) or "overload"
        if self._retry_budget.exhausted(ending, attempt, delay):
            self.reporter.fail(error, known=ending)
        else:
            self.reporter.show("notice", f"{error}\nTrying again.")

    def _settled(self, aborted: bool) -> None:
        """Handle the end of a turn: report its answer or its error."""
        reply, read, unread = self._reply, self._read, self._unread
        self._reply, self._read, self._unread, self._working = Fields(), [], [], False
        if aborted or unread or reply["stopReason"].text in ("error", "aborted"):
            error = reply["errorMessage"].text or "pi ended its turn unfinished"
            # The last try may have got through, and been refused for another reason.
            retried = self._last_retried
            is_same = retried and limits.find_status(retried) == limits.find_status(error)
            self.reporter.fail(error, otherwise="overload" if is_same else "failure")
        elif reply["stopReason"].text == "length":
            self.reporter.cut_off(OUTPUT_LIMIT, reply["content"].prose)
        else:
            self.reporter.complete(read, reply["content"].prose)
        self._unqueue_steer()


class PiDriver(PipedDriver):
    """Runs pi, in RPC mode or in its own interface."""

    client_type = PiClient

    def interactive(self) -> list[str]:
        conversation = self.setting.conversation or str(uuid.uuid4())
        self.reporter.conversing(conversation)
        return [*self.setting.profile.command, *options(self.setting, conversation)]
