"""What every forge has, in the words that the rest of the gateway uses.

Ids are the forge's own, as text, and survive renames. Times are seconds since the epoch on the
forge's clock. These values are stored, so fields are only ever added, with defaults.
"""

from typing import Literal

from msgspec import Struct, field

SubjectKind = Literal["issue", "pull"]
HookResult = Literal["created", "repaired"]
"""What setting up a webhook did."""
RemarkKind = Literal["body", "comment", "inline", "review"]


class Account(Struct, frozen=True):
    """A user of a forge. The id is stable, while the login can change hands."""

    id: str
    login: str

    @property
    def is_on_forge(self) -> bool:
        """Whether it is a real account, and no stand-in for a rule, a check or a terminal."""
        return self.id.isdecimal()


class Grant(Struct, frozen=True):
    """The OAuth tokens that a forge has issued for one person."""

    access_token: str
    refresh_token: str = ""

    def __repr__(self) -> str:
        return "Grant()"


class Bot(Struct, frozen=True, kw_only=True):
    """The account that forgebot acts as on one forge."""

    account: Account
    handle: str
    """What people type after the `@`."""
    email: str
    """The address on the bot's commits."""
    no_reply: str = ""
    """The form of the forge's no-reply addresses, with `{id}` and `{login}` in it."""

    def co_author(self, person: Account | None) -> str:
        """Return the `Name <address>` that credits a person, or "" if there is none to credit."""
        if not (person and person.is_on_forge and self.no_reply):
            return ""
        address = self.no_reply.replace("{id}", person.id).replace("{login}", person.login)
        return f"{person.login} <{address}>"


class Repo(Struct, frozen=True, kw_only=True):
    """A repository on a forge."""

    id: str
    name: str
    """`owner/name`, with more slashes where groups nest."""
    owner_id: str
    default_branch: str
    url: str
    ssh_url: str = ""


class Line(Struct, frozen=True, kw_only=True):
    """The file and line that an inline comment is attached to."""

    path: str
    number: int | None
    old_side: bool = False
    discussion: str = ""
    """Whatever the adapter needs to answer there."""
    extra_lines: int = 0
    """How many lines after `number` the comment also covers."""


class Place(Struct, frozen=True, kw_only=True):
    """An issue or pull request, or one inline discussion in it."""

    repo_id: str
    kind: SubjectKind
    number: int
    line: Line | None = None

    @property
    def exists(self) -> bool:
        """Whether there is an issue to post to. Work that no issue asked for has the number 0."""
        return self.number > 0

    @property
    def conversation(self) -> "Place":
        """The same issue or pull request, without the inline discussion."""
        return Place(repo_id=self.repo_id, kind=self.kind, number=self.number)


class Head(Struct, frozen=True, kw_only=True):
    """The commit and branch that a pull request proposes, and the branch that it targets."""

    commit: str
    ref: str
    """The base repository's read-only ref for it, such as `refs/pull/7/head`."""
    base_branch: str
    branch: str | None
    """The source branch, or None when there is none, or none any more."""
    repo_id: str | None
    """The repository of the source branch, or None when that fork was deleted."""
    maintainers_may_push: bool = False

    def is_branch_of(self, repo_id: str) -> bool:
        """Tell whether only those who may push to this repository can have put the commit there."""
        return self.repo_id == repo_id and self.branch is not None


class Subject(Struct, frozen=True, kw_only=True):
    """An issue or pull request, without its text."""

    place: Place
    title: str
    url: str
    author: Account
    is_open: bool
    head: Head | None = None
    """A pull request's head. `Forge.subject` always sets it; an event may lack it."""
    issue_branch: str = ""
    """The branch or tag that an issue is filed against, on a forge that has such a field."""


class Remark(Struct, frozen=True, kw_only=True):
    """One piece of text by one person: a body, a comment, an inline comment or a review."""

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
    hunk: str = ""
    """The end of the diff hunk at an inline comment's line, where the forge keeps one."""
    commit: str = ""
    """The commit whose diff an inline comment's line counts in, where the forge keeps no hunk."""
    is_resolved: bool = False
    """Whether an inline comment's discussion is closed. Only `Forge.comments` is sure to tell."""


class Topic(Struct, frozen=True, kw_only=True):
    """An issue or pull request with its text, as one request to the forge gives it."""

    subject: Subject
    body: Remark
    comment_count: int | None = None
    """The number of an issue's comments. None for a pull request, whose reviews go uncounted."""
    labels: tuple[str, ...] = ()
    assignees: tuple[str, ...] = ()
    """The logins of those to whom it is assigned."""


class Edit(Struct, frozen=True, kw_only=True):
    """What is known about a change to a remark's text."""

    editor: Account | None = None
    """The account that made the edit, or None when the forge does not show it."""
    previous_text: str | None = None


class Written(Struct, tag="written", frozen=True, kw_only=True):
    """The event that someone wrote or edited a remark."""

    key: str
    """Unique on this forge, and the same by webhook and by polling, before and after an edit."""
    repo: Repo
    subject: Subject
    remark: Remark
    edit: Edit | None = None


class StateChanged(Struct, tag="state_changed", frozen=True, kw_only=True):
    """The event that an issue or pull request may have been closed, merged or reopened.

    Repeats are harmless.
    """

    repo: Repo
    subject: Subject


class Check(Struct, frozen=True, kw_only=True):
    """The result of one CI job or commit status."""

    name: str
    state: Literal["pending", "success", "failure"]
    summary: str = ""
    url: str = ""
    log_id: str = ""
    """Whatever the adapter needs to fetch its log. Empty when the forge has none."""
    at: float = 0
    """The time at which the check got this result."""


def worst_first(check: Check) -> tuple[int, str]:
    """A key that sorts failed checks before pending and passed ones, and then by name."""
    return ("failure", "pending", "success").index(check.state), check.name


class Wording(Struct, frozen=True):
    """The title and text of an issue or pull request at one moment."""

    title: str
    text: str


class RepoEvent(Struct, tag="happened", frozen=True, kw_only=True):
    """An event other than text, such as a new label or a failed check."""

    key: str
    """Unique on this forge, and the same by webhook and by polling."""
    type: str = field(name="name")
    """`issue.` or `pull_request.` and `opened` or one of `watcher.ACTS`; or `check.failed`."""
    repo: Repo
    subject: Subject
    """The issue or pull request. A check on the default branch has the number 0."""
    actor: Account | None
    """Who did it. A check has its pull request's author, or None on the default branch."""
    at: float
    text: str = ""
    """The body with which the issue or pull request was opened."""
    label: str = ""
    assignee: str = ""
    """The login of who was assigned, unassigned or asked for a review."""
    merged: bool = False
    check: Check | None = None
    commit: str = ""
    wording: Wording | None = None
    """How an issue read when it was assigned. Only a webhook tells."""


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
    """The adapter's own notes, such as ETags. They must stay small."""


class Label(Struct, frozen=True, kw_only=True):
    """A label that a repository's issues can be given."""

    id: int
    name: str
    description: str | None = None


class Attachment(Struct, frozen=True):
    """A file that is attached to an issue or pull request."""

    name: str
    url: str
    """The link as it appears in the thread's text."""
