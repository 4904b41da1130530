"""The effects: what the state machine wants written, in the same transaction as its new state."""

from dataclasses import dataclass
from typing import Literal

from forgebot.forges.model import Place, RemarkKind
from forgebot.model.facts import Cooldown
from forgebot.model.run_options import PLAIN, RunOptions
from forgebot.model.state import Handoff, Result, Run
from forgebot_agents import wire


@dataclass(frozen=True)
class React:
    """Put a reaction on the comment that a message came from, to show that it was seen."""

    message_id: str
    place: Place
    remark: tuple[RemarkKind, str]


@dataclass(frozen=True)
class Say:
    """Post a comment. A later effect with the same key edits it."""

    key: str
    place: Place
    text: str
    run_id: str | None
    delay: float = 0
    """Seconds to hold the text back. If a newer one replaces it meanwhile, it is never sent."""


@dataclass(frozen=True)
class Settle:
    """Record a message's state: open, ignored, or ended with a result."""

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
class CopyMessage:
    """Store a message again under a new id, for a `/retry` that repeats several."""

    original_id: str
    message_id: str


@dataclass(frozen=True)
class Note:
    """Add a line to the thread's history. `quoting` names a message whose text follows it."""

    run_id: str | None
    kind: str
    text: str
    quoting: str | None = None


@dataclass(frozen=True)
class RecordRun:
    """Create or update a run's row."""

    run: Run
    ended: bool
    host: str = ""
    """The host on which the run works, or would start."""
    status: str = ""
    """The text of its status, if the run is `embedded`."""


@dataclass(frozen=True)
class ClaimSlot:
    """Create a session, and take one of the host's slots for it."""

    session: str
    run_id: str
    host: str


@dataclass(frozen=True)
class MarkLaunched:
    """Record that a session's runner has been started."""

    session: str


@dataclass(frozen=True)
class EndWrites:
    """Refuse a stopped session's pushes and other writes to the forge, while it closes."""

    session: str


@dataclass(frozen=True)
class Revoke:
    """Make a session's tokens invalid."""

    session: str


@dataclass(frozen=True)
class Release:
    """Free a session's slot, and make its tokens invalid."""

    session: str


@dataclass(frozen=True)
class Excerpt:
    """One request within a prompt. `texts` holds the ids of the messages to quote."""

    texts: tuple[str, ...]
    is_retry: bool = False
    after_crash: bool = False
    is_plain_reply: bool = False


@dataclass(frozen=True)
class Brief:
    """What a prompt is built from. Messages are named by id, and their text is filled in later."""

    prompt_id: str
    excerpts: tuple[Excerpt, ...]
    handoffs: tuple[Handoff, ...] = ()
    handed_back: bool = False
    answered: tuple[str, ...] = ()
    """Messages that the agent needs only as background."""
    has_moved: bool = False
    allowed_more: str | None = None
    """Set, to the person's remark, if the run goes on after a stop at its spending limit."""


@dataclass(frozen=True)
class StartAttempt:
    """Tell the runner to start an agent with its first prompt."""

    session: str
    run_id: str
    attempt: int
    agent: str
    conversation: str | None
    brief: Brief


@dataclass(frozen=True)
class Steer:
    """Tell the runner to give another prompt to the agent at work."""

    session: str
    attempt: int
    brief: Brief


@dataclass(frozen=True)
class Instruct:
    """Send the runner a command that quotes no message in a prompt."""

    session: str
    command: (
        wire.Allow
        | wire.Equip
        | wire.OpenShell
        | wire.Execute
        | wire.Finish
        | wire.Survey
        | wire.Deliver
    )
    feeding: str | None = None
    """The message whose text is the input of an `Execute`."""


@dataclass(frozen=True)
class EndAttempt:
    """Record how an agent's attempt ended."""

    run_id: str
    attempt: int
    ending: str


@dataclass(frozen=True)
class AddUsage:
    """Add tokens and cost to an attempt's totals."""

    run_id: str
    attempt: int
    usage: wire.Usage


@dataclass(frozen=True)
class AskToSpend:
    """Ask whether a run may spend more. The answer comes back as `SpendingDecided`."""

    run: Run
    text: str


@dataclass(frozen=True)
class SetCooldown:
    """Record that an agent must rest on a host or, with no cooldown, that it may work again."""

    host: str
    agent: str
    cooldown: Cooldown | None


@dataclass(frozen=True)
class DiscardWorkspace:
    """Have a host delete the thread's workspace, if that is older than this generation."""

    host: str
    generation: int


Effect = (
    React
    | Say
    | Settle
    | CopyMessage
    | Note
    | RecordRun
    | ClaimSlot
    | MarkLaunched
    | EndWrites
    | Revoke
    | Release
    | StartAttempt
    | Steer
    | Instruct
    | EndAttempt
    | AddUsage
    | AskToSpend
    | SetCooldown
    | DiscardWorkspace
)
