"""Reading an agent's JSON, in which any field may be missing or of another type."""

import json
from collections.abc import Iterator
from typing import Any, Self

Json = dict[str, Any]

LARGEST_NUMBER = 2**53


class Fields:
    """A JSON value. Whatever is absent, or is not what the reader asks for, reads as empty."""

    __slots__ = ("raw",)

    def __init__(self, raw: Any = None) -> None:
        self.raw = raw

    @classmethod
    def parse(cls, line: str) -> Self | None:
        """Parse a line that holds a JSON object. Anything else gives None."""
        try:
            # Unlike msgspec, this takes the half characters that JavaScript leaves when it cuts.
            value = json.loads(line)
        except (ValueError, RecursionError):
            return None
        return cls(value) if isinstance(value, dict) else None

    def __getitem__(self, key: str) -> "Fields":
        return Fields(self.raw[key] if key in self else None)

    def __iter__(self) -> Iterator["Fields"]:
        return map(Fields, self.raw if isinstance(self.raw, list) else ())

    def __contains__(self, key: str) -> bool:
        return isinstance(self.raw, dict) and key in self.raw

    def __bool__(self) -> bool:
        return bool(self.raw)

    def values(self) -> list["Fields"]:
        return list(map(Fields, self.raw.values())) if isinstance(self.raw, dict) else []

    @property
    def text(self) -> str:
        return self.raw.encode(errors="replace").decode() if isinstance(self.raw, str) else ""

    @property
    def number(self) -> float | None:
        """The value as a count, price or time, or None. Negative and huge numbers are refused."""
        sane = type(self.raw) in (int, float) and 0 <= self.raw < LARGEST_NUMBER
        return self.raw if sane else None

    @property
    def prose(self) -> str:
        """The text of a message's content, which is either a string or a list of blocks."""
        return self.text or "\n".join(filter(None, (block["text"].text for block in self)))


def describe_call(tool: str, arguments: Fields) -> str:
    """Describe a tool call for the transcript, by its name and what it acts on."""
    for key in ("command", "file_path", "pattern", "path", "url", "query", "description"):
        if subject := arguments[key].text:
            return f"{tool}: {subject}"
    return tool
