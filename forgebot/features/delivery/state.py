"""What the gateway knows of one delivery. It is stored, so fields are only ever added."""

from typing import Literal, get_args

from msgspec import Struct, field

from forgebot.access import basis
from forgebot.access.basis import Basis
from forgebot.features.delivery.policy import Policy
from forgebot.forges.code import MergeRules
from forgebot.forges.model import Account, Check, Head, Place
from forgebot.services.findings.model import Finding, Findings, Report, Scope, Severity

RunStage = Literal["probing", "planning", "building", "verifying", "reviewing", "fixing"]
AskStage = Literal[
    "plan_approval",
    "adoption",  # of a new commit from a fork
    "triage",
    "halted",  # the loop is not getting anywhere
    "fault",  # of the environment
    "decision",
    "busy_base",  # it moves faster than the change can be verified against it
    "unconfirmed",  # merged, but not seen live
]
Stage = Literal["inspecting", RunStage, AskStage, "checks", "readback", "ended"]
Outcome = Literal["live", "merged", "reviewed", "rejected", "stopped", "closed"]

RUN_STAGES: tuple[RunStage, ...] = get_args(RunStage)
ASK_STAGES: tuple[AskStage, ...] = get_args(AskStage)
MERGE_STAGES: tuple[AskStage, ...] = ("decision", "busy_base")
"""The stages in which a person decides on the merge itself."""
OWNER = "delivery:"
"""The prefix, before a delivery's id, that marks its runs, comments and questions."""
OWN_CHECKS = ("forgebot/verify", "forgebot/review")
"""The commit statuses that a delivery sets itself."""


class Evidence(Struct, frozen=True):
    """How one verification command ended."""

    command: tuple[str, ...]
    status: int
    seconds: float
    output: str


class Verification(Struct, frozen=True, kw_only=True):
    """The result of checking one commit's paths and running the policy's commands on it."""

    commit: str
    """The commit that the commands ran on: an earlier one, where the evidence is reused."""
    run_id: str | None = None
    evidence: tuple[Evidence, ...] = ()
    forbidden: tuple[str, ...] = ()
    """Changed paths that the policy forbids. If there are any, no command is run."""
    base: str | None = None
    """The tip of the base branch that the commit was merged with, or that it contained."""
    conflict: str = ""
    """What git said, if the commit conflicts with that base. No command is run then."""

    @property
    def passed(self) -> bool:
        return not (self.forbidden or self.conflict or any(each.status for each in self.evidence))


class FileSize(Struct, frozen=True):
    """How many lines a commit adds to one file, and removes from it."""

    path: str
    added: int
    removed: int


class DiffSize(Struct, frozen=True, kw_only=True):
    """How much a pull request changes in all, and in the files that it changes most."""

    files: int
    added: int
    removed: int
    largest: tuple[FileSize, ...]


class Review(Struct, frozen=True, kw_only=True):
    """One reviewer's verdict on one commit against one base branch."""

    commit: str
    base: str
    agent: str
    findings: dict[str, Severity]
    """The severity that this review gave each finding, by id. Another may differ."""
    is_outdated: bool = False
    """The base branch was rewritten since, so the same commit may now change more."""
    unread: int = 0
    """How many changed files the reviewer did not read."""
    diff: DiffSize | None = None


class RunStatus(Struct, frozen=True):
    """The status of one of a delivery's runs, which is a part of the delivery's own."""

    label: str
    text: str


class SetCommitStatus(Struct, tag="vouch", frozen=True):
    """A commit status that is still to be sent to the forge."""

    commit: str
    check: Check


class PostReview(Struct, tag="review", frozen=True):
    """A review that is still to be posted on the pull request."""

    commit: str
    text: str
    """All of it, as release 0.2.0 stored a review. Empty where there is a `report`."""
    key: str
    report: Report | None = None


class WriteRecord(Struct, tag="record", frozen=True):
    """The evidence and decisions that are still to be written into the pull request's text."""

    text: str


Owed = SetCommitStatus | PostReview | WriteRecord


class Budget(Struct, kw_only=True):
    """What a delivery has used up, and what people have granted beyond the policy."""

    reviews: int = 0
    failures: int = 0
    """How many verifications have failed."""
    seconds: float = 0
    """The time that its runs took. Waiting for a person is free."""
    reviews_granted: int = 0
    failures_granted: int = 0
    """The totals that a person has allowed, beyond the policy."""
    seconds_forgiven: float = 0


class Delivery(Struct, kw_only=True):
    """The whole state of one delivery, from its request to its merge."""

    id: str
    asker: Account
    place: Place
    """The issue or pull request where the delivery was asked for."""
    title: str
    number: int
    """The number of the thread's first issue or pull request."""
    task: str = ""
    """What to build. Empty for an existing pull request, which starts at verification."""
    closes: bool = False
    """The issue itself is the task, so the pull request closes it."""
    agent: str | None = None
    review_only: bool = False
    began_at: float
    bases: tuple[Basis, ...] = ()
    """What the request rests on. It is checked again before every stage."""
    answers: dict[AskStage, tuple[Basis, ...]] = {}
    """What each answer from the thread rests on, until that answer has been acted on."""

    stage: Stage = "inspecting"
    since: float
    turn: int = 0
    """Goes up with every stage, so that a result meant for an earlier stage is recognised."""
    remark: str = ""
    """Why this stage was entered, or what holds it up. One line of plain text."""
    troubles: int = 0
    is_stalled: bool = False
    paused_at: float | None = None
    """Since when an agent's question has been waiting for a person."""
    is_watching: bool = True
    """False from a fault until the next look, as the branch may hold what that run pushed."""
    outcome: Outcome | None = None

    policy: Policy | None = None
    """The policy as the default branch had it at the last look."""
    is_probed: bool = False
    needs_plan: bool = False
    plan: str | None = None
    """The latest plan that was put to a person."""
    plan_draft: str | None = None
    """The planning run's answer, until the worker has checked it."""
    plan_is_owed: bool = False
    """The plan is still to be committed to the branch."""
    flawed_plan: str = ""
    plan_flaw: str = ""
    """The agent's last answer and what is wrong with its form, for its next try."""
    plan_returns: int = 0
    """How often in a row a plan has gone back to the agent."""
    revision: str = ""
    """What a person wants changed in the plan."""
    approved_plan: str | None = None
    """The digest of the plan that was approved."""
    is_built: bool = False
    unbuilt_commit: str | None = None
    """The branch's tip before the first build."""
    account: str = ""
    """The builder's final message, for the pull request's description."""
    last_words: str | None = None
    """The final message of this stage's agent, which an answer may still wake again."""
    explanation: str = ""
    """The final message of the last agent that built or fixed."""
    builders: list[str] = []

    pull: Place | None = None
    pull_url: str = ""
    pull_title: str = ""
    head: Head | None = None
    commit: str | None = None
    base_commit: str | None = None
    """The tip of the base branch when the current stage was chosen."""
    tree: str = ""
    trusted_commit: str | None = None
    """The last commit from a fork that an allowed user has let in."""
    verification: Verification | None = None
    findings: Findings = {}
    """A copy of the pull request's, which is brought up to date for each decision."""
    review_scope: Scope = field(default_factory=Scope)
    review_draft: tuple[str, str] | None = None
    """The reviewer's name and answer, until the worker has checked that against the diff."""
    flawed_review: tuple[str, str, str] | None = None
    """The commit, answer and flaw of a review that could not be read, for the one more try."""
    reviews: list[Review] = []
    fixed_commit: str | None = None
    """The last commit that an agent has tried to fix."""
    cleared_by: str | None = None
    """Who has seen what is wrong with this commit, and wants it fixed."""
    approved_by: str | None = None
    """Who approved the merge. A change of commit, base branch or policy clears it."""
    voided: str = ""
    """Why the last approval no longer counts, and any warning for the next, until that is given."""
    merge_rules: MergeRules | None = None
    checks: tuple[Check, ...] | None = None
    """This commit's checks as last read, for whoever decides. No merge rests on them."""
    checks_due_at: float | None = None
    """When a person is told of required checks that have not been reported."""
    base_moves: int = 0
    """How often the approved commit was verified again, because its base had moved."""
    may_lag: bool = False
    """A person allows the merge even if the base moves once more."""
    merge_tries: int = 0
    refusal: str = ""
    """Why the forge last refused to merge."""
    merged_as: str | None = None

    budget: Budget = field(default_factory=Budget)
    runs: list[str] = []
    run_statuses: dict[str, RunStatus] = {}
    """Those of the latest runs, by run id."""
    pending: dict[str, str] = {}
    """The commit of each status that was last set to pending."""
    owed: list[Owed] = []
    decisions: list[str] = []
    """Who answered what and when, a line each, in Markdown."""

    @property
    def rules(self) -> Policy:
        """The policy, for the stages in which it is known to have been read."""
        assert self.policy
        return self.policy

    @property
    def rests_on(self) -> tuple[Basis, ...]:
        """What must hold for the delivery to go on. `deliver` may give way to a mere review."""
        bases = self.bases or basis.of_account(self.asker)
        is_replaced = self.review_only and any(each.label == "deliver" for each in bases)
        return basis.rights_only(bases) if is_replaced else bases

    @property
    def has_draft(self) -> bool:
        return self.plan_draft is not None or self.review_draft is not None

    @property
    def plan_path(self) -> str:
        return f"delivery/{self.number}/plan.md"

    @property
    def where(self) -> Place:
        """The place for questions and comments: the pull request, once there is one."""
        return self.pull or self.place

    @property
    def is_foreign(self) -> bool:
        """Whether the pull request comes from a fork."""
        return self.head is not None and self.head.repo_id != self.place.repo_id

    @property
    def review(self) -> Review | None:
        """The review of the current commit against the current base, if there is one."""
        wanted = self.commit, self.head and self.head.base_branch
        valid = (each for each in self.reviews if not each.is_outdated)
        return next((each for each in valid if (each.commit, each.base) == wanted), None)

    @property
    def required_checks(self) -> list[str]:
        """The names and globs of the checks that the policy or the forge requires."""
        by_forge = self.merge_rules.required_checks if self.merge_rules else ()
        return list(dict.fromkeys([*self.rules.required_checks, *by_forge]))

    @property
    def merge_method(self) -> str:
        return self.rules.merge or (self.merge_rules.usual if self.merge_rules else "")

    def found_by(self, review: Review | None) -> list[Finding]:
        return [self.findings[name] for name in review.findings] if review else []

    def blockers(self, review: Review | None) -> list[Finding]:
        """List a review's findings that must be fixed or dismissed before a merge."""
        is_strict = self.policy is not None and self.policy.risk == "controlled"
        return [
            self.findings[name]
            for name, severity in (review.findings.items() if review else ())
            if not self.findings[name].dismissed_by and (is_strict or severity != "minor")
        ]
