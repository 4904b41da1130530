"""What a delivery's state machine wants done."""

from dataclasses import dataclass

from forgebot.features.delivery.state import Stage, Verification
from forgebot.forges.model import Head, Place
from forgebot.model.effects import Note, Say
from forgebot.model.run_options import RunOptions

# In the transaction that stores the new state


@dataclass(frozen=True)
class Submit:
    """Start a run in the delivery's thread."""

    text: str
    options: RunOptions
    place: Place
    agent: str | None = None
    head: Head | None = None


@dataclass(frozen=True)
class Ask:
    """Put a question to people."""

    text: str
    options: tuple[str, ...]
    place: Place


@dataclass(frozen=True)
class Withdraw:
    """Close the delivery's open question, if there is one."""

    reason: str


@dataclass(frozen=True)
class Notify:
    """Send a notification to every channel."""

    key: str
    title: str
    text: str


@dataclass(frozen=True)
class KeepEvidence:
    """Store a verification's result for the files that it ran on."""

    tree: str
    verification: Verification


@dataclass(frozen=True)
class KeepTime:
    """Record how long a stage took."""

    stage: Stage
    seconds: float


@dataclass(frozen=True)
class JoinThread:
    """Make the new pull request part of the delivery's thread."""

    pull: Place


Effect = Submit | Ask | Withdraw | Notify | KeepEvidence | KeepTime | JoinThread | Say | Note

# On the forge, at once. None is stored: after a crash, a fresh look decides it again.


@dataclass(frozen=True)
class FilePlan:
    """Commit the plan to the delivery's branch."""

    text: str


@dataclass(frozen=True)
class OpenPull:
    """Open the delivery's pull request."""

    title: str
    text: str


@dataclass(frozen=True)
class Merge:
    """Merge the pull request, provided that its head is still this commit."""

    commit: str
    method: str
    deletes_branch: bool


Act = FilePlan | OpenPull | Merge
