"""What every forge has, in the words that the rest of the gateway uses.

Ids are the forge's own, as text, and survive renames. Times are seconds since the epoch on the
forge's clock. These values are stored, so fields are only ever added, with defaults.
"""

from typing import Literal

from msgspec import Struct, field

SubjectKind = Literal["issue", "pull"]
RemarkKind = Literal["body", "comment", "inline", "review"]


class Account(Struct, frozen=True):
    id: str
    login: str


class Bot(Struct, frozen=True, kw_only=True):
    account: Account
    handle: str
    """What people type after the `@`."""
    email: str
    """For commits."""


class Repo(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    """`owner/name`, with more slashes where groups nest."""
    owner_id: str
    default_branch: str
    url: str
    ssh_url: str = ""


class Line(Struct, frozen=True, kw_only=True):
    """Where an inline comment stands."""

    path: str
    number: int | None
    old_side: bool = False
    discussion: str = ""
    """Whatever the adapter needs to answer there."""


class Place(Struct, frozen=True, kw_only=True):
    """An issue or pull request, or one inline discussion in it."""

    repo_id: str
    kind: SubjectKind
    number: int
    line: Line | None = None

    @property
    def exists(self) -> bool:
        """Work that no issue asked for has the number 0, and nothing can be posted there."""
        return self.number > 0

    @property
    def conversation(self) -> "Place":
        return Place(repo_id=self.repo_id, kind=self.kind, number=self.number)


class Head(Struct, frozen=True, kw_only=True):
    """What a pull request proposes."""

    commit: str
    ref: str
    """The base repository's read-only ref for it, such as `refs/pull/7/head`."""
    base_branch: str
    branch: str | None
    """None when there is no such branch, or none any more."""
    repo_id: str | None
    """None when the fork was deleted."""
    maintainers_may_push: bool = False


class Subject(Struct, frozen=True, kw_only=True):
    place: Place
    title: str
    url: str
    author: Account
    is_open: bool
    head: Head | None = None
    """Always set for a pull request from `Forge.subject`; in an event, if it came for free."""


class Remark(Struct, frozen=True, kw_only=True):
    """One piece of text by one person."""

    kind: RemarkKind
    id: str
    """What the adapter needs to react to it."""
    author: Account
    text: str
    url: str
    created_at: float
    line: Line | None = None
    verdict: Literal["comment", "approve", "request_changes"] | None = None
    notes: tuple["Remark", ...] = ()
    """The inline comments that were submitted with a review. Later replies stand alone."""


class Edit(Struct, frozen=True, kw_only=True):
    editor: Account | None = None
    """None when the forge does not show who made it."""
    previous_text: str | None = None


class Written(Struct, tag="written", frozen=True, kw_only=True):
    key: str
    """Unique on this forge, and the same by webhook and by polling, before and after an edit."""
    repo: Repo
    subject: Subject
    remark: Remark
    edit: Edit | None = None


class StateChanged(Struct, tag="state_changed", frozen=True, kw_only=True):
    """The subject may have been closed, merged or reopened. Repeats are harmless."""

    repo: Repo
    subject: Subject


class Check(Struct, frozen=True, kw_only=True):
    name: str
    state: Literal["pending", "success", "failure"]
    summary: str = ""
    url: str = ""
    log_id: str = ""
    """Whatever the adapter needs to fetch its log. Empty when the forge has none."""
    at: float = 0
    """When it got this result."""


class RepoEvent(Struct, tag="happened", frozen=True, kw_only=True):
    """Something other than text, by the name that it has on every forge."""

    key: str
    """Unique on this forge, and the same by webhook and by polling."""
    type: str = field(name="name")
    """`issue.` or `pull_request.` and opened, labelled, assigned or closed; or `check.failed`."""
    repo: Repo
    subject: Subject
    """It has the number 0 for a check on the default branch."""
    actor: Account | None
    """For a check, its pull request's author. None for one on the default branch."""
    at: float
    text: str = ""
    """What it was opened with."""
    label: str = ""
    assignee: str = ""
    merged: bool = False
    check: Check | None = None
    commit: str = ""


Event = Written | StateChanged | RepoEvent


class Webhook(Struct, frozen=True):
    """A verified webhook, as it is stored: the event's type and its JSON."""

    kind: str
    payload: bytes


class Cursor(Struct, frozen=True, kw_only=True):
    """How far one repository has been polled."""

    floor: float
    """The gateway's first start. Nothing older is ever reported."""
    since: float
    memo: dict[str, str] = {}
    """The adapter's own, such as ETags. It must stay small."""


class Label(Struct, frozen=True, kw_only=True):
    id: int
    name: str
    description: str | None = None


class Attachment(Struct, frozen=True):
    name: str
    url: str
    """As it appears in the thread's text."""
