"""What a delivery's state machine is told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from forgebot.access.basis import Basis
from forgebot.features.delivery.plans import CheckedPlan
from forgebot.features.delivery.policy import Policy
from forgebot.features.delivery.state import (
    AskStage,
    Owed,
    RunStatus,
    Verification,
)
from forgebot.forges.code import Changes, MergeRules
from forgebot.forges.model import Check, Head, Subject
from forgebot.model.effects import Settle
from forgebot.services.findings.prompts import Briefing
from forgebot.services.findings.reviewer import Examined


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What the gateway knows besides the delivery's own state, gathered for each decision."""

    now: float
    handle: str = "bot"
    sequence: Sequence[str] = ()
    is_busy: bool = False
    """The thread has other work, which may yet push."""
    agent_asks: bool = False
    has_unread: bool = False
    """A message is still in the thread's inbox, and it may be a `/stop`."""
    usual: Mapping[str, float] = field(default_factory=dict)
    """The seconds that each stage takes in this repository."""
    cost: str = "unknown"
    public_url: str | None = None


# From the forge


@dataclass(frozen=True, kw_only=True)
class HeadState:
    """The state of the pull request, or of the branch before there is one."""

    commit: str | None
    head: Head | None = None
    url: str = ""
    title: str = ""
    is_open: bool = True
    merged_as: str | None = None
    labels: tuple[str, ...] = ()
    checks: tuple[Check, ...] | None = None
    """The commit's checks, if they were read."""


@dataclass(frozen=True, kw_only=True)
class BaseState:
    """The tip of a pull request's base branch, and how it stands to what came before."""

    commit: str
    is_contained: bool = True
    """The pull request's head has it, so there is nothing to merge before verifying."""
    was_rewritten: bool = False
    """It lacks the tip that the delivery last saw."""


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """All that the forge says which bears on the choice of the next stage."""

    head_state: HeadState
    policy: Policy
    merge_rules: MergeRules
    base: BaseState | None = None
    """None until there is a pull request."""
    default_branch: str = "main"
    briefing: Briefing | None = None
    """What a reviewer is told. None while the commit needs no review."""
    plan: CheckedPlan | None = None
    tree: str = ""
    changes: Changes | None = None
    """The pull request's changed files. None while the forge is still working them out."""
    earlier_pass: Verification | None = None
    """A verification in which the same commands passed on the same files."""


@dataclass(frozen=True, kw_only=True)
class Readiness:
    """What the forge says just before a merge."""

    head_state: HeadState
    policy: Policy
    merge_rules: MergeRules
    base_commit: str | None
    was_base_rewritten: bool = False
    """The base is gone, or lacks the tip that the delivery last saw."""
    checks: Sequence[Check] = ()


@dataclass(frozen=True)
class Deployment:
    """Whether the deployed service runs the merge, with a sentence that says why."""

    is_live: bool
    words: str


@dataclass(frozen=True)
class UnreadableReview:
    """The reviewer's answer is no list of findings."""

    flaw: str


@dataclass(frozen=True)
class PlanFiled:
    """The plan is committed to the branch."""


@dataclass(frozen=True)
class PullOpened:
    """The delivery's pull request exists."""

    pull: Subject


@dataclass(frozen=True)
class MergeTried:
    """The forge was asked to merge. Only the next look shows whether it did."""

    refusal: str | None = None


@dataclass(frozen=True)
class WrongPolicy:
    """The repository's `.forgebot.toml` is missing or invalid."""

    problem: str
    default_branch: str


@dataclass(frozen=True)
class Lapsed:
    """The request, or the answer that was given at the stage `answer`, no longer holds."""

    reason: str
    answer: AskStage | None = None


@dataclass(frozen=True)
class ForgeFailure:
    """A call to the forge failed. A `lasting` failure is one that waiting will not mend."""

    reason: str
    lasting: bool
    retry_after: float = 0


Observation = (
    HeadState
    | Inspection
    | Readiness
    | Deployment
    | CheckedPlan
    | Examined
    | UnreadableReview
    | PlanFiled
    | PullOpened
    | MergeTried
    | Lapsed
    | WrongPolicy
    | ForgeFailure
)


@dataclass(frozen=True)
class Found:
    """The result of the worker's latest look or action."""

    turn: int
    """The delivery's turn when the worker began, so that a stale result is dropped."""
    what: Observation


@dataclass(frozen=True)
class Sent:
    """A commit status or a review has reached the forge, or was refused."""

    what: Owed
    refusal: str | None = None


# From runs


@dataclass(frozen=True)
class RunEnded:
    """One of the delivery's runs has given its result."""

    result: Settle
    agent: str | None = None
    is_awaited: bool = True
    """False for a run that continues it, such as the turn after an agent's question."""


@dataclass(frozen=True)
class RunChanged:
    """The status of one of the delivery's runs has a new text."""

    run_id: str
    status: RunStatus


# From people


@dataclass(frozen=True)
class Answered:
    """A person has answered the current stage's question."""

    person: str
    option: str
    remark: str = ""
    bases: tuple[Basis, ...] = ()


@dataclass(frozen=True)
class Dismissed:
    """A person has settled findings with `/dismiss`."""

    person: str
    ids: Sequence[str]


@dataclass(frozen=True)
class Rejected:
    """A person has ended the delivery with `/reject`."""

    person: str
    reason: str


@dataclass(frozen=True)
class Stopped:
    """A person has stopped the thread, or closed the delivery's question."""

    person: str
    starts_anew: bool = False
    """They have asked for another delivery, which takes this one's place."""


@dataclass(frozen=True)
class ReviewOnly:
    """A person wants only a review from now on, and no fix or merge."""


@dataclass(frozen=True)
class Tick:
    """Nothing has happened, except that time has passed."""


Input = (
    Found
    | Sent
    | RunEnded
    | RunChanged
    | Answered
    | Dismissed
    | Rejected
    | Stopped
    | ReviewOnly
    | Tick
)
