"""The JSON that the API and webhooks share, and what it means in the gateway's words."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from forgebot.forges import model
from forgebot.forges.code import end_of_hunk
from forgebot.forges.shapes import CommonRepository, Named, Row

GHOST = model.Account("-1", "Ghost")
# A file sent through the API follows its text at once. A longer grace would let any writer hide
# an edit behind an upload.
ATTACHING_SECONDS = 30
UPLOAD_SECONDS = 5
# Times are whole seconds, so two steps of one action can differ by this much.
TICK = 1


class User(Row, kw_only=True):
    """A user in Gitea's JSON."""

    login: str
    email: str = ""

    @property
    def account(self) -> model.Account:
        return model.Account(str(self.id), self.login)


class Repository(CommonRepository, kw_only=True):
    """A repository in Gitea's JSON."""

    has_issues: bool = True
    has_pull_requests: bool = True


class Asset(Row, kw_only=True):
    """A file that is attached to a body or a comment."""

    name: str
    uuid: str
    browser_download_url: str
    created_at: datetime


class Text(Row, kw_only=True):
    """The fields that bodies, comments and timeline entries have in common."""

    created_at: datetime
    updated_at: datetime
    user: User | None = None
    body: str | None = None
    html_url: str = ""
    original_author: str = ""
    assets: list[Asset] | None = None

    @property
    def author(self) -> model.Account:
        # Imported text is filed under whoever ran the import.
        return self.user.account if self.user and not self.original_author else GHOST

    @property
    def created(self) -> float:
        return self.created_at.timestamp()

    @property
    def updated(self) -> float:
        return self.updated_at.timestamp()

    @property
    def is_touched(self) -> bool:
        """Whether the text changed after it was written, other than by gaining its files."""
        uploads = [asset.created_at.timestamp() for asset in self.assets or ()]
        gained_files = any(at >= max(self.created, self.updated - UPLOAD_SECONDS) for at in uploads)
        return self.updated > self.created + (ATTACHING_SECONDS if gained_files else 0)

    def remark(self, kind: model.RemarkKind, line: model.Line | None = None) -> model.Remark:
        return model.Remark(
            kind=kind,
            id=str(self.id),
            author=self.author,
            text=self.body or "",
            url=self.html_url,
            created_at=self.created,
            line=line,
        )


class Comment(Text, kw_only=True):
    """A comment in the conversation of an issue or pull request."""

    issue_url: str = ""
    pull_request_url: str = ""

    @property
    def number(self) -> int:
        return int((self.pull_request_url or self.issue_url).rpartition("/")[2])


class Inline(Text, kw_only=True):
    """A comment on a line of a pull request's diff."""

    path: str
    position: int = 0
    original_position: int = 0
    commit_id: str = ""
    diff_hunk: str = ""
    extra_lines_count: int = 0
    resolver: Row | None = None
    """Who closed the discussion. Only its first comment says."""

    @property
    def note(self) -> model.Remark:
        line = model.Line(
            path=self.path,
            number=self.position or self.original_position or None,
            old_side=bool(self.original_position and not self.position),
            discussion=self.commit_id,
            extra_lines=self.extra_lines_count,
        )
        hunk, is_resolved = end_of_hunk(self.diff_hunk), self.resolver is not None
        return replace(self.remark("inline", line), hunk=hunk, is_resolved=is_resolved)


class TimelineEntry(Text, kw_only=True):
    """One step in the history of an issue or pull request."""

    type: str
    review_id: int = 0


class Numbered(Text, kw_only=True):
    """The fields that issues and pull requests have in common."""

    number: int
    title: str
    state: str
    labels: list[Named] | None = None
    assignees: list[User] | None = None

    def topic(self, subject: model.Subject, comment_count: int | None = None) -> model.Topic:
        return model.Topic(
            subject=subject,
            body=self.remark("body"),
            comment_count=comment_count,
            labels=tuple(label.name for label in self.labels or ()),
            assignees=tuple(user.login for user in self.assignees or ()),
        )

    def _subject(self, place: model.Place, head: model.Head | None = None) -> model.Subject:
        return model.Subject(
            place=place,
            title=self.title,
            url=self.html_url,
            author=self.author,
            is_open=self.state == "open",
            head=head,
        )


class _Present(Struct):
    """A field of which only the presence matters."""


class Issue(Numbered, kw_only=True):
    """An issue, or a pull request as the listing of issues shows it."""

    repository: Row | None = None
    pull_request: _Present | None = None
    comments: int | None = None
    ref: str | None = None

    def subject(self, repo_id: str) -> model.Subject:
        is_pull = self.pull_request is not None
        place = model.Place(
            repo_id=repo_id, kind="pull" if is_pull else "issue", number=self.number
        )
        return replace(self._subject(place), issue_branch="" if is_pull else self.ref or "")


class Branch(Struct):
    """The source or the target of a pull request."""

    ref: str
    sha: str
    repo_id: int
    label: str = ""
    """The branch's name, also once it is deleted."""


class Pull(Numbered, kw_only=True):
    """A pull request with its branches."""

    base: Branch
    head: Branch
    allow_maintainer_edit: bool = False

    def subject(self, repo_id: str) -> model.Subject:
        ref = f"refs/pull/{self.number}/head"
        # Any reader can open one with no branch (AGit), and it then names the base's repository.
        is_agit = not self.head.label and self.head.ref in (ref, "")
        has_repo = self.head.repo_id > 0 and not is_agit
        head = model.Head(
            commit=self.head.sha,
            ref=ref,
            base_branch=self.base.ref,
            # The read-only ref stands in for a branch that is gone.
            branch=self.head.ref if has_repo and self.head.ref not in (ref, "") else None,
            repo_id=str(self.head.repo_id) if has_repo else None,
            maintainers_may_push=self.allow_maintainer_edit,
        )
        return self._subject(model.Place(repo_id=repo_id, kind="pull", number=self.number), head)


def written(
    repo: model.Repo,
    subject: model.Subject,
    remark: model.Remark,
    edit: model.Edit | None = None,
    *,
    review_id: int | None = None,
) -> model.Written:
    """Make the event for a remark, with its key. All parts of a review share one key."""
    if review_id is not None:
        key = f"review:{review_id}"
    elif remark.kind == "body":
        # A pull request has one id as an issue and another as a pull request.
        key = f"body:{repo.id}:{subject.place.number}"
    else:
        key = f"comment:{remark.id}"
    return model.Written(key=key, repo=repo, subject=subject, remark=remark, edit=edit)


def order(remark: model.Remark) -> tuple[float, int]:
    """Return a sort key that puts remarks oldest first.

    Within a second, ids tell: all remarks but bodies share one sequence.
    """
    return remark.created_at, 0 if remark.kind == "body" else int(remark.id or 0)
