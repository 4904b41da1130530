"""What the state machine wants written, in the same transaction as its new state."""

from dataclasses import dataclass
from typing import Literal

from forgebot.forges.model import Place, RemarkKind
from forgebot.model.facts import Cooldown
from forgebot.model.run_options import PLAIN, RunOptions
from forgebot.model.state import Handoff, Result, Run
from forgebot_agents import wire


@dataclass(frozen=True)
class React:
    message_id: str
    place: Place
    remark: tuple[RemarkKind, str]


@dataclass(frozen=True)
class Say:
    """A comment. A later one with the same key edits it."""

    key: str
    place: Place
    text: str
    run_id: str | None
    delay: float = 0
    """For a text that may be out of date by then, and so never be sent."""


@dataclass(frozen=True)
class Settle:
    message_id: str
    state: Result | Literal["open", "ignored"]
    run_id: str | None
    options: RunOptions = PLAIN
    text: str = ""
    """The answer, or why there is none."""
    executed: tuple[wire.Executed, ...] = ()
    commit: str | None = None
    """What the run had checked out when it began."""


@dataclass(frozen=True)
class Note:
    """A line of history. `quoting` names a message whose text follows it."""

    run_id: str | None
    kind: str
    text: str
    quoting: str | None = None


@dataclass(frozen=True)
class RecordRun:
    run: Run
    ended: bool
    host: str = ""
    """Where it works, or would."""


@dataclass(frozen=True)
class ClaimSlot:
    session: str
    run_id: str
    host: str


@dataclass(frozen=True)
class MarkLaunched:
    session: str


@dataclass(frozen=True)
class Revoke:
    session: str


@dataclass(frozen=True)
class Release:
    """Frees the slot and revokes the tokens."""

    session: str


@dataclass(frozen=True)
class Excerpt:
    """One request, as a prompt presents it."""

    texts: tuple[str, ...]
    is_retry: bool = False
    after_crash: bool = False


@dataclass(frozen=True)
class Brief:
    """The makings of a prompt."""

    prompt_id: str
    excerpts: tuple[Excerpt, ...]
    handoffs: tuple[Handoff, ...] = ()
    handed_back: bool = False
    answered: tuple[str, ...] = ()
    """Messages that the agent needs only as background."""
    has_moved: bool = False


@dataclass(frozen=True)
class StartAttempt:
    session: str
    run_id: str
    attempt: int
    agent: str
    conversation: str | None
    brief: Brief


@dataclass(frozen=True)
class Steer:
    session: str
    attempt: int
    brief: Brief


@dataclass(frozen=True)
class Instruct:
    session: str
    command: wire.OpenShell | wire.Execute | wire.Finish
    feeding: str | None = None
    """The message whose text is the input of an `Execute`."""


@dataclass(frozen=True)
class EndAttempt:
    run_id: str
    attempt: int
    ending: str


@dataclass(frozen=True)
class AddUsage:
    run_id: str
    attempt: int
    usage: wire.Usage


@dataclass(frozen=True)
class SetCooldown:
    host: str
    agent: str
    cooldown: Cooldown | None


Effect = (
    React
    | Say
    | Settle
    | Note
    | RecordRun
    | ClaimSlot
    | MarkLaunched
    | Revoke
    | Release
    | StartAttempt
    | Steer
    | Instruct
    | EndAttempt
    | AddUsage
    | SetCooldown
)
