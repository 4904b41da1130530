"""A short record of what an attempt did, for the agent that comes after it."""

from collections import deque

from forgebot_agents.runner.text import shorten

TOOL_CALLS, TOOL_CHARACTERS = 25, 200
LAST_WORDS_CHARACTERS = 2000


class Account:
    def __init__(self) -> None:
        self._calls: deque[str] = deque(maxlen=TOOL_CALLS)
        self._count = 0
        self._words = ""
        self._acted_since_words = False

    def note(self, kind: str, text: str) -> None:
        """`text` is masked already: shortening could cut a secret in two."""
        if kind == "tool":
            self._count += 1
            self._calls.append(" ".join(shorten(text, TOOL_CHARACTERS).split()))
            self._acted_since_words = True
        elif kind == "text":
            earlier = "" if self._acted_since_words else self._words
            self._words = f"{earlier}\n{text}"[-LAST_WORDS_CHARACTERS:]
            self._acted_since_words = False

    def write(self, work: str) -> str:
        parts = []
        if self._calls:
            some = f" (the last {TOOL_CALLS} of {self._count})" if self._count > TOOL_CALLS else ""
            parts.append(f"Tool calls{some}:" + "".join(f"\n- {call}" for call in self._calls))
        if words := self._words.strip():
            parts.append(f"Last words:\n{words}")
        parts.append(f"Workspace:\n{work}")
        return "\n\n".join(parts)
