"""What a fake forge holds."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from tests.support.fake_forge.git import BareRepo

record = dataclass(eq=False, kw_only=True, repr=False)


def stamp(seconds, timespec="seconds"):
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=timespec)[:-6] + "Z"


def moment(text):
    return datetime.fromisoformat(text).timestamp()


@record
class User:
    """Also an organisation, a group or a team, whose `login` is then its full path."""

    id: int
    login: str
    kind: str = "User"
    token: str | None = None
    deleted: bool = False
    admin: "User | None" = None
    members: list = field(default_factory=list)
    hooks: list = field(default_factory=list)


@record
class Hook:
    id: int
    url: str = ""
    secret: str | None = None
    events: set = field(default_factory=set)
    form: bool = False
    active: bool = True
    signing_token: str | None = None


@record
class Repo:
    id: int
    owner: User
    short_name: str
    private: bool
    default_branch: str
    git: BareRepo
    writers: list
    archived: bool = False
    parent: "Repo | None" = None
    old_names: list = field(default_factory=list)
    hooks: list = field(default_factory=list)
    labels: list = field(default_factory=list)
    threads: list = field(default_factory=list)
    checks: list = field(default_factory=list)
    pushes: list = field(default_factory=list)
    """Each push to a pull request's branch, as (branch, step)."""
    settings: dict = field(default_factory=dict)
    """Its settings for merging, in the forge's own words."""
    rules: dict = field(default_factory=dict)
    protections: dict = field(default_factory=dict)
    """GitHub's rules and classic protection, by branch."""

    @property
    def name(self):
        return f"{self.owner.login}/{self.short_name}"

    def is_admin(self, user):
        return user is not None and user in (self.owner, self.owner.admin)

    def is_writer(self, user):
        return self.is_admin(user) or user in self.writers


@record
class Writing:
    id: int
    author: User
    body: str | None
    created: float
    updated: float
    edited: float | None = None
    editor: User | None = None
    reactions: list = field(default_factory=list)


@record
class Thread(Writing):
    repo: Repo
    kind: str
    number: int
    title: str
    closed: float | None = None
    locked: bool = False
    confidential: bool = False
    head_repo: Repo | None = None
    branch: str | None = None
    base: str | None = None
    sha: str | None = None
    merged_as: str | None = None
    notes: list = field(default_factory=list)
    labels: list = field(default_factory=list)
    steps: list = field(default_factory=list)
    is_draft: bool = False
    """GitHub's flag. GitLab goes by the title."""
    reviewers: list = field(default_factory=list)
    review_requests: list = field(default_factory=list)
    """The user in each request for review that notified them."""
    heads: list = field(default_factory=list)
    """Each commit that has been its head, oldest first."""

    @property
    def assignees(self):
        latest = {s.assignee: s.action for s in self.steps if s.action.endswith("assigned")}
        return [user for user, action in latest.items() if action == "assigned"]


@record
class Step:
    """A line of a thread's history."""

    id: int
    action: str
    """GitHub's word for it, such as labeled, unassigned or review_requested."""
    actor: User
    created: float
    label: str | None = None
    assignee: User | None = None


@record
class Note(Writing):
    thread: Thread
    kind: str
    """comment, inline, review or system."""
    path: str | None = None
    line: int | None = None
    """Below zero on the old side."""
    root: "Note | None" = None
    review: "Note | None" = None
    verdict: str | None = None
    pending: bool = False
    internal: bool = False
    resolved: bool = False
    hunk: str = ""
    start: int | None = None
    commit: str | None = None
    """The commit in whose diff its line counts, if it came through the API."""


@record
class CheckResult:
    id: int
    commit: str
    name: str
    state: str
    summary: str
    log: str | None
    """Set for a job of the forge's own CI."""
    optional: bool = False
    workflow: int = 1
    suite: int = 1
    """On GitHub, each run of a workflow has a suite of its own."""
    created: float = 0


@record
class Upload:
    repo: Repo
    name: str
    content: bytes
