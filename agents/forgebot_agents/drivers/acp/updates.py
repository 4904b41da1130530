"""Puts the fragments of `session/update` together into whole items, and a turn's answer."""

from forgebot_agents.drivers import checklists, edits
from forgebot_agents.drivers.answers import Answer
from forgebot_agents.drivers.base import Activity
from forgebot_agents.drivers.fields import Fields
from forgebot_agents.drivers.reporter import Reporter

CHUNKS: dict[str, Activity] = {"agent_message_chunk": "text", "agent_thought_chunk": "thought"}
MAX_OPEN_CALLS = 1000


class UpdateReader:
    """Collects one turn's updates, shows each finished item, and keeps the turn's answer."""

    def __init__(self, reporter: Reporter) -> None:
        self.answer = ""
        """The last thing that the agent said."""
        self.replied = False
        self.reporter = reporter
        self._kind: Activity = "text"
        self._message = ""
        self._text = Answer()
        self._calls: dict[str, str | None] = {}
        """Each open tool call's title, or None once it has been shown."""

    @property
    def in_tool(self) -> bool:
        return bool(self._calls)

    def update(self, update: Fields) -> None:
        name = update["sessionUpdate"].text
        if kind := CHUNKS.get(name):
            self._chunk(kind, update)
        elif name in ("tool_call", "tool_call_update"):
            self.flush()
            self._call(update)
        elif name == "plan":
            self.reporter.checklist(checklists.read(update["entries"], "content"))
        self.replied |= kind == "text" or name == "tool_call"

    def flush(self) -> None:
        """Show the text collected so far as one item."""
        text, self._text = str(self._text), Answer()
        self.reporter.show(self._kind, text)
        if self._kind == "text" and text.strip():
            self.answer = text

    def _chunk(self, kind: Activity, update: Fields) -> None:
        if update["_meta"]["retry"] and self._kind == "text":
            self._text = Answer()  # Gemini CLI begins a broken reply again.
        if (kind, update["messageId"].text) != (self._kind, self._message):
            self.flush()
            self._kind, self._message = kind, update["messageId"].text
        self._text.add(update["content"]["text"].text)

    def _call(self, update: Fields) -> None:
        key, status = update["toolCallId"].text, update["status"].text
        if len(self._calls) > MAX_OPEN_CALLS:
            self._calls.clear()
        if (title := self._calls.get(key, "")) is not None:
            title = update["title"].text or title
            # While a call is pending, its title may be no more than the tool's name.
            running = status not in ("", "pending")
            self._calls[key] = None if running else title
            if running:
                self.reporter.show("tool", title)
                self.reporter.show("edit", edits.of_opencode_write(update["rawInput"]))
        if status in ("completed", "failed"):
            del self._calls[key]
            for diff in edits.of_acp_update(update) if status == "completed" else ():
                self.reporter.show("edit", diff)
            parts = (part["content"]["text"].text for part in update["content"])
            self.reporter.show("result", "\n".join(filter(None, parts)))
