"""What a check found."""

from dataclasses import dataclass, replace
from typing import Literal

State = Literal["ok", "warning", "broken"]


@dataclass(frozen=True)
class Finding:
    check: str
    subject: str
    """The forge, host or agent, where there may be several."""
    state: State
    text: str
    mend: str | None = None

    def softened(self) -> "Finding":
        return replace(self, state="warning") if self.state == "broken" else self


@dataclass(frozen=True)
class Link:
    check: str
    subject: str = ""

    def ok(self, text: str) -> Finding:
        return Finding(self.check, self.subject, "ok", text)

    def warning(self, text: str, mend: str) -> Finding:
        return Finding(self.check, self.subject, "warning", text, mend)

    def broken(self, text: str, mend: str) -> Finding:
        return Finding(self.check, self.subject, "broken", text, mend)
