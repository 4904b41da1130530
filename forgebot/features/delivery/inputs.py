"""What a delivery's state machine is told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from forgebot.features.delivery.plans import CheckedPlan
from forgebot.features.delivery.policy import Policy
from forgebot.features.delivery.state import PostReview, SetCommitStatus, Verification
from forgebot.forges.code import Changes
from forgebot.forges.model import Check, Head, Subject
from forgebot.model.effects import Settle


@dataclass(frozen=True, kw_only=True)
class Facts:
    now: float
    handle: str = "bot"
    sequence: Sequence[str] = ()
    is_busy: bool = False
    """The thread has other work, which may yet push."""
    agent_asks: bool = False
    has_unread: bool = False
    """A message is yet to be heard, and it may be a `/stop`."""
    usual: Mapping[str, float] = field(default_factory=dict)
    """The seconds that each stage takes in this repository."""
    cost: str = "unknown"
    public_url: str | None = None


# From the forge


@dataclass(frozen=True, kw_only=True)
class Glimpse:
    """The pull request, or before there is one, the branch."""

    commit: str | None
    head: Head | None = None
    url: str = ""
    is_open: bool = True
    merged_as: str | None = None
    labels: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Inspection:
    glimpse: Glimpse
    policy: Policy
    default_branch: str = "main"
    review_points: str = ""
    plan: CheckedPlan | None = None
    tree: str = ""
    changes: Changes | None = None
    """None while the forge's diff lags."""
    precedent: Verification | None = None
    """The same commands have passed on the same tree."""


@dataclass(frozen=True, kw_only=True)
class Readiness:
    glimpse: Glimpse
    policy: Policy
    checks: Sequence[Check] = ()


@dataclass(frozen=True)
class Deployment:
    is_live: bool
    words: str


@dataclass(frozen=True)
class PlanFiled:
    pass


@dataclass(frozen=True)
class PullOpened:
    pull: Subject


@dataclass(frozen=True)
class MergeTried:
    refusal: str | None = None


@dataclass(frozen=True)
class WrongPolicy:
    problem: str
    default_branch: str


@dataclass(frozen=True)
class Trouble:
    reason: str
    lasting: bool
    retry_after: float = 0


News = (
    Glimpse
    | Inspection
    | Readiness
    | Deployment
    | CheckedPlan
    | PlanFiled
    | PullOpened
    | MergeTried
    | WrongPolicy
    | Trouble
)


@dataclass(frozen=True)
class Found:
    turn: int
    """When the gateway set out to look."""
    what: News


@dataclass(frozen=True)
class Sent:
    what: SetCommitStatus | PostReview
    refusal: str | None = None


# From runs


@dataclass(frozen=True)
class RunEnded:
    result: Settle
    agent: str | None = None
    is_awaited: bool = True
    """Else it is a sequel, such as the turn after an agent's question."""


# From people


@dataclass(frozen=True)
class Answered:
    """The question of the current stage."""

    person: str
    option: str
    remark: str = ""


@dataclass(frozen=True)
class Dismissed:
    person: str
    ids: Sequence[str]
    reason: str


@dataclass(frozen=True)
class Rejected:
    person: str
    reason: str


@dataclass(frozen=True)
class Stopped:
    person: str


@dataclass(frozen=True)
class ReviewOnly:
    pass


@dataclass(frozen=True)
class Tick:
    pass


Input = Found | Sent | RunEnded | Answered | Dismissed | Rejected | Stopped | ReviewOnly | Tick
