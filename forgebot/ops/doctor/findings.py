"""The results of doctor's checks."""

from dataclasses import dataclass, replace
from typing import Literal

State = Literal["ok", "warning", "broken"]


@dataclass(frozen=True)
class Finding:
    """The result of one check, with advice if something is wrong."""

    check: str
    subject: str
    """The forge, host or agent, where there may be several."""
    state: State
    text: str
    mend: str | None = None

    def softened(self) -> "Finding":
        """Return this finding as a warning if it was a breakage."""
        return replace(self, state="warning") if self.state == "broken" else self


@dataclass(frozen=True)
class Check:
    """One thing that doctor checks. Its methods make the findings about it."""

    check: str
    subject: str = ""

    def ok(self, text: str) -> Finding:
        return Finding(self.check, self.subject, "ok", text)

    def warning(self, text: str, mend: str) -> Finding:
        return Finding(self.check, self.subject, "warning", text, mend)

    def broken(self, text: str, mend: str) -> Finding:
        return Finding(self.check, self.subject, "broken", text, mend)
