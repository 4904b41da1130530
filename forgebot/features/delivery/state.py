"""What the gateway knows of one delivery. It is stored, so fields are only ever added."""

from typing import Literal, get_args

from msgspec import Struct, field

from forgebot.features.delivery.findings import Finding, Severity
from forgebot.features.delivery.policy import Policy
from forgebot.forges.model import Account, Check, Head, Place

RunStage = Literal["probing", "planning", "building", "verifying", "reviewing", "fixing"]
AskStage = Literal[
    "plan_approval",
    "adoption",  # of a new commit from a fork
    "triage",
    "halted",  # the loop is not getting anywhere
    "fault",  # of the environment
    "decision",
    "unconfirmed",  # merged, but not seen live
]
Stage = Literal["inspecting", RunStage, AskStage, "checks", "readback", "ended"]
Outcome = Literal["live", "merged", "reviewed", "rejected", "stopped", "closed"]

RUN_STAGES: tuple[RunStage, ...] = get_args(RunStage)
ASK_STAGES: tuple[AskStage, ...] = get_args(AskStage)
OWNER = "delivery:"
"""With the delivery's id, it marks its runs and its comments."""
OWN_CHECKS = ("forgebot/verify", "forgebot/review")
"""The commit statuses that a delivery sets itself."""


class Evidence(Struct, frozen=True):
    command: tuple[str, ...]
    status: int
    seconds: float
    output: str


class Verification(Struct, frozen=True, kw_only=True):
    commit: str
    """On which the commands ran. It is an earlier one where the evidence is reused."""
    run_id: str | None = None
    evidence: tuple[Evidence, ...] = ()
    forbidden: tuple[str, ...] = ()
    """Paths that it may not change. Nothing is run then."""

    @property
    def passed(self) -> bool:
        return not self.forbidden and not any(each.status for each in self.evidence)


class Review(Struct, frozen=True, kw_only=True):
    commit: str
    base: str
    agent: str
    findings: dict[str, Severity]
    """By their ids. Another review may rate them otherwise."""


class SetCommitStatus(Struct, tag="vouch", frozen=True):
    """A commit status."""

    commit: str
    check: Check


class PostReview(Struct, tag="review", frozen=True):
    commit: str
    text: str
    key: str


class Budget(Struct, kw_only=True):
    reviews: int = 0
    failures: int = 0
    """Of verification."""
    seconds: float = 0
    """That its runs took. Waiting for a person is free."""
    reviews_granted: int = 0
    failures_granted: int = 0
    """The totals that a person has allowed, beyond the policy."""
    seconds_forgiven: float = 0


class Delivery(Struct, kw_only=True):
    id: str
    asker: Account
    place: Place
    """Where it was asked for."""
    title: str
    number: int
    """Of the thread's first issue or pull request."""
    task: str = ""
    """Empty where it enters at verify."""
    closes: bool = False
    """The issue itself is the task."""
    agent: str | None = None
    review_only: bool = False
    began_at: float

    stage: Stage = "inspecting"
    since: float
    turn: int = 0
    """Goes up with every stage, so that news for an earlier one is known as such."""
    remark: str = ""
    """Why this stage was entered, or what holds it up. One line of plain text."""
    troubles: int = 0
    is_stalled: bool = False
    paused_at: float | None = None
    """Since when an agent's question has been waiting for a person."""
    is_watching: bool = True
    """Else the branch has not been looked at since a fault, and may hold what that run pushed."""
    outcome: Outcome | None = None

    policy: Policy | None = None
    """As the default branch had it at the last look."""
    is_probed: bool = False
    needs_plan: bool = False
    plan: str | None = None
    """The latest that was put to a person."""
    plan_draft: str | None = None
    """The planning run's answer, until the worker has checked it."""
    plan_is_owed: bool = False
    """To the branch."""
    revision: str = ""
    """What a person wants changed in it."""
    approved_plan: str | None = None
    """Its digest."""
    is_built: bool = False
    unbuilt_commit: str | None = None
    """The branch's tip before the first build."""
    account: str = ""
    """The builder's answer."""
    last_words: str | None = None
    """Of the current stage's agent, once a turn has ended. An answer may wake it again."""
    builders: list[str] = []

    pull: Place | None = None
    pull_url: str = ""
    head: Head | None = None
    commit: str | None = None
    tree: str = ""
    trusted_commit: str | None = None
    """The last that an allowed user has let in from a fork."""
    verification: Verification | None = None
    findings: dict[str, Finding] = {}
    reviews: list[Review] = []
    fixed_commit: str | None = None
    """The last that an agent has tried to fix."""
    cleared_by: str | None = None
    """Who has seen what is wrong with this commit, and wants it fixed."""
    approved_by: str | None = None
    """This commit, into this base, under this policy. A change to any of them clears it."""
    merge_tries: int = 0
    merged_as: str | None = None

    budget: Budget = field(default_factory=Budget)
    runs: list[str] = []
    pending: dict[str, str] = {}
    """The commit of each status that was last set to pending."""
    owed: list[SetCommitStatus | PostReview] = []

    @property
    def rules(self) -> Policy:
        assert self.policy
        return self.policy

    @property
    def plan_path(self) -> str:
        return f"delivery/{self.number}/plan.md"

    @property
    def where(self) -> Place:
        return self.pull or self.place

    @property
    def is_foreign(self) -> bool:
        return self.head is not None and self.head.repo_id != self.place.repo_id

    @property
    def review(self) -> Review | None:
        """Of the current commit."""
        wanted = self.commit, self.head and self.head.base_branch
        return next((each for each in self.reviews if (each.commit, each.base) == wanted), None)

    def found_by(self, review: Review | None) -> list[Finding]:
        return [self.findings[name] for name in review.findings] if review else []

    def blockers(self, review: Review | None) -> list[Finding]:
        is_strict = self.policy is not None and self.policy.risk == "controlled"
        return [
            self.findings[name]
            for name, severity in (review.findings.items() if review else ())
            if not self.findings[name].dismissed_by and (is_strict or severity != "minor")
        ]
