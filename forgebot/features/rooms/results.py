"""The results and the refusals that a room's tools answer with."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from forgebot.errors import Refusal

Json = dict[str, Any]


class RoomError(Refusal):
    """A tool's refusal: a code, the problem, and what the agent should do next."""

    def __init__(self, code: str, problem: str, next_step: str) -> None:
        super().__init__(f"{code}: {problem}\nNext: {next_step}")
        self.code, self.problem, self.next_step = code, problem, next_step


@dataclass
class Result:
    """A tool's answer: a summary in words, the same as JSON, and what to do next."""

    summary: str
    data: Json = field(default_factory=dict)
    next_step: str = ""

    def __str__(self) -> str:
        # With no backtick in it, nobody's text can end the block.
        data = msgspec.json.encode(self.data).decode().replace("`", "\\u0060")
        ending = f"\nNext: {self.next_step}" if self.next_step else ""
        return f"{self.summary}\n```json\n{data}\n```{ending}"


def brief(text: str, most: int = 160) -> str:
    """Shorten text to one line, so that a member's text cannot pass for a line of the gateway's."""
    line = " ".join(text.split()).replace("```", "'''")
    return line if len(line) <= most else f"{line[: most - 1]}…"


def listed(items: list[str], most: int = 5) -> str:
    """Join the first few items, and say how many more there are."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(brief, items[:most])) + more
