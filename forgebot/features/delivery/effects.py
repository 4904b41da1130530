"""What a delivery's state machine wants done."""

from dataclasses import dataclass

from forgebot.features.delivery.state import Stage, Verification
from forgebot.forges.model import Head, Place
from forgebot.model.effects import Note, Say
from forgebot.model.run_options import RunOptions

# In the transaction that stores the new state


@dataclass(frozen=True)
class Submit:
    text: str
    options: RunOptions
    place: Place
    agent: str | None = None
    head: Head | None = None


@dataclass(frozen=True)
class Ask:
    text: str
    options: tuple[str, ...]
    place: Place


@dataclass(frozen=True)
class Withdraw:
    """The open question, if there is one."""

    reason: str


@dataclass(frozen=True)
class Notify:
    key: str
    title: str
    text: str


@dataclass(frozen=True)
class KeepEvidence:
    tree: str
    verification: Verification


@dataclass(frozen=True)
class KeepTime:
    stage: Stage
    seconds: float


@dataclass(frozen=True)
class JoinThread:
    pull: Place


Effect = Submit | Ask | Withdraw | Notify | KeepEvidence | KeepTime | JoinThread | Say | Note

# On the forge, at once. None is stored: after a crash, a fresh look decides it again.


@dataclass(frozen=True)
class FilePlan:
    text: str


@dataclass(frozen=True)
class OpenPull:
    title: str
    text: str


@dataclass(frozen=True)
class Merge:
    commit: str


Act = FilePlan | OpenPull | Merge
