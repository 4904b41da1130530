"""pi, through its RPC mode."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass

from forgebot_agents.drivers import limits, texts, usage
from forgebot_agents.drivers.base import TOOL_VARIABLES, Setting
from forgebot_agents.drivers.fields import Fields, describe_call
from forgebot_agents.drivers.ledger import Ledger
from forgebot_agents.drivers.piped import Dialogue, Json, PipedDriver
from forgebot_agents.wire import Prompt

READ_ONLY = ("--tools", "read,grep,find,ls", "--no-mcp", "--no-approve")


def options(setting: Setting, conversation: str) -> list[str]:
    # `--session-id` would quietly make a lost conversation anew.
    which = "--session" if setting.conversation else "--session-id"
    model = ["--model", setting.profile.model] if setting.profile.model else []
    rights = READ_ONLY if setting.read_only else ["--approve"]
    return [which, conversation, *model, *rights, *_tool_servers(setting)]


def _tool_servers(setting: Setting) -> list[str]:
    """For one process alone, pi takes them only from an extension."""
    if not setting.tool_servers:
        return []
    env = ", ".join(f"{name}: process.env.{name}" for name in TOOL_VARIABLES)
    lines = ["export default (pi) => {"]
    for name, (program, *arguments) in setting.tool_servers.items():
        server = json.dumps({"command": program, "args": arguments, "exposure": "direct"})
        lines.append(f"pi.registerMcpServer({json.dumps(name)}, {{...{server}, env: {{{env}}}}});")
    extension = setting.scratch / f".tools-{uuid.uuid4().hex}.js"
    # A new file, since the agent could have put a link in the place of a known one.
    with extension.open("x") as file:
        file.write("\n".join([*lines, "};"]))
    return ["--extension", str(extension)]


@dataclass
class Message:
    id: str
    text: str
    prompts: list[Prompt]
    disposition: str = ""

    def is_echoed_by(self, text: str) -> bool:
        """An extension may have reworded it, but the message that starts a turn comes first."""
        return self.disposition == "started" or self.text.strip() in text


class PiDialogue(Dialogue):
    def __init__(self, setting: Setting, ledger: Ledger, write: Callable[[Json], None]) -> None:
        super().__init__(setting, ledger, write)
        self._conversation = setting.conversation or str(uuid.uuid4())
        self._sent: Message | None = None
        """pi gives messages no ids, so only one is on its way at a time."""
        self._read: list[Prompt] = []
        self._unread: list[Prompt] = []
        """In the conversation, but with no reply of the model's after them."""
        self._reply = Fields()
        self._working = False
        self._patience = limits.Patience()

    def command(self) -> list[str]:
        arguments = options(self.setting, self._conversation)
        return [*self.setting.profile.command, "--mode", "rpc", *arguments]

    def open(self) -> None:
        """There is no handshake."""

    def advance(self) -> None:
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
                self.write(
                    {"type": "extension_ui_response", "id": message["id"].text, "cancelled": True}
                )
            case _:
                return
        self.spoken = True

    async def close(self, last_words: str) -> None:
        if not self.spoken and "No session found" in last_words:
            self.ledger.end("lost_conversation", last_words)

    def _responded(self, response: Fields) -> None:
        if not (sent := self._sent) or response["id"].text != sent.id:
            return
        if not response["success"]:
            self.ledger.fail(response["error"].text)
        elif response["command"].text == "clear_queue":
            if response["data"]["steering"] or not self._working:
                self.waiting[:0], self._sent = sent.prompts, None
        elif response["data"]["disposition"].text == "handled":
            self.ledger.end("failure", "one of pi's extensions kept the message from the model")
        else:
            sent.disposition = response["data"]["disposition"].text
            self._recall()

    def _recall(self) -> None:
        """A steer that was queued as the turn ended would lie there, so take it back."""
        if self._sent and self._sent.disposition == "queued" and not self._working:
            self.write({"id": self._sent.id, "type": "clear_queue"})

    def _message(self, message: Fields) -> None:
        match message["role"].text:
            case "user" if self._sent and self._sent.is_echoed_by(message["content"].prose):
                self.ledger.take(*self._sent.prompts)
                self._unread += self._sent.prompts
                self._sent = None
            case "toolResult":
                self.ledger.show("result", message["content"].prose)
            case "assistant":
                self._replied(message)

    def _replied(self, reply: Fields) -> None:
        self._reply = reply
        # pi writes the conversation's file with the first reply.
        self.ledger.conversing(self._conversation)
        figures = reply["usage"]
        if figures["totalTokens"].number:
            read = usage.total([figures], ["input", "cacheRead", "cacheWrite"])
            # A model whose price pi does not know costs 0.
            cost = figures["cost"]["total"].number or None
            self.ledger.spend(usage.known(read, figures["output"].number, cost))
        if reply["stopReason"].text not in ("error", "aborted"):
            self._read, self._unread = self._read + self._unread, []
        for block in reply["content"]:
            self.ledger.show("text", block["text"].text)
            self.ledger.show("thought", block["thinking"].text)
            self.ledger.show("tool", describe_call(block["name"].text, block["arguments"]))

    def _retrying(self, retry: Fields) -> None:
        error, delay = retry["errorMessage"].text, (retry["delayMs"].number or 0) / 1000
        ending = self.ledger.judge(error)
        if ending and self._patience.exhausted(ending, retry["attempt"].number or 1, delay):
            self.ledger.fail(error)
        else:
            self.ledger.show("notice", f"{error}\nTrying again.")

    def _settled(self, aborted: bool) -> None:
        reply, read, unread = self._reply, self._read, self._unread
        self._reply, self._read, self._unread, self._working = Fields(), [], [], False
        if aborted or unread or reply["stopReason"].text in ("error", "aborted"):
            self.ledger.fail(reply["errorMessage"].text or "pi ended its turn unfinished")
        else:
            self.ledger.complete(read, reply["content"].prose)
        self._recall()


class PiDriver(PipedDriver):
    dialogue_type = PiDialogue

    def interactive(self) -> list[str]:
        conversation = self.setting.conversation or str(uuid.uuid4())
        self._ledger.conversing(conversation)
        return [*self.setting.profile.command, *options(self.setting, conversation)]
