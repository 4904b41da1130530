"""The parts of GitHub's JSON that matter, which its API and its webhooks share."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from forgebot.forges import model
from forgebot.forges.code import end_of_hunk
from forgebot.forges.shapes import CommonRepository, Named, Row

GHOST = model.Account("10137", "ghost")


class User(Struct):
    """A user in GitHub's JSON."""

    id: int
    login: str


def account(user: User | None) -> model.Account:
    return model.Account(str(user.id), user.login) if user else GHOST


class Repository(CommonRepository, kw_only=True):
    """A repository in GitHub's JSON."""

    private: bool = False


class Text(Struct, kw_only=True):
    """The fields that bodies, comments and reviews have in common."""

    id: int
    node_id: str
    html_url: str
    user: User | None = None
    body: str | None = None
    body_html: str | None = None

    @property
    def touched_at(self) -> float:
        """The time at which anything about the text last changed, or 0 if none is known."""
        return 0


class DatedText(Text, kw_only=True):
    """A text that has times of creation and change, which a review lacks."""

    created_at: datetime
    updated_at: datetime

    @property
    def touched_at(self) -> float:
        return self.updated_at.timestamp() if self.updated_at > self.created_at else 0

    def as_remark(self, kind: model.RemarkKind, line: model.Line | None = None) -> model.Remark:
        return model.Remark(
            kind=kind,
            id=str(self.id),
            author=account(self.user),
            text=self.body or "",
            url=self.html_url,
            created_at=self.created_at.timestamp(),
            line=line,
        )


class Comment(DatedText, kw_only=True):
    """A comment in the conversation of an issue or pull request."""

    issue_url: str

    @property
    def number(self) -> int:
        return int(self.issue_url.rpartition("/")[2])


class InlineComment(DatedText, kw_only=True):
    """A comment on a line of a pull request's diff."""

    path: str
    pull_request_review_id: int | None = None
    in_reply_to_id: int | None = None
    line: int | None = None
    original_line: int | None = None
    side: str | None = None
    diff_hunk: str = ""
    is_resolved: bool = False
    """Filled in from GraphQL, since the REST API does not say."""

    def as_note(self) -> model.Remark:
        line = model.Line(
            path=self.path,
            number=self.line or self.original_line,
            old_side=self.side == "LEFT",
            discussion=str(self.in_reply_to_id or self.id),
        )
        hunk = end_of_hunk(self.diff_hunk)
        return replace(self.as_remark("inline", line), hunk=hunk, is_resolved=self.is_resolved)


class Review(Text, kw_only=True):
    """A pull request's review, without its inline comments."""

    state: str
    submitted_at: datetime | None = None


class Side(Struct):
    """The source or the target of a pull request."""

    ref: str
    sha: str
    repo: Row | None = None


class Issue(DatedText, kw_only=True):
    """An issue, or a pull request in the form of either the issues API or the pulls API."""

    number: int
    title: str
    state: str = "open"
    pull_request: dict[str, object] | None = None
    head: Side | None = None
    base: Side | None = None
    maintainer_can_modify: bool = False
    labels: list[Named] | None = None
    assignees: list[User | None] | None = None

    def as_topic(self, subject: model.Subject, comment_count: int | None = None) -> model.Topic:
        return model.Topic(
            subject=subject,
            body=self.as_body(),
            comment_count=comment_count,
            labels=tuple(label.name for label in self.labels or ()),
            assignees=tuple(account(user).login for user in self.assignees or ()),
        )

    comments: int | None = None

    @property
    def is_pull(self) -> bool:
        return self.pull_request is not None or self.head is not None

    def as_body(self) -> model.Remark:
        # The number, because a pull request and its issue have different ids.
        return replace(self.as_remark("body"), id=str(self.number))

    def as_subject(self, repo_id: str) -> model.Subject:
        return model.Subject(
            place=model.Place(
                repo_id=repo_id, kind="pull" if self.is_pull else "issue", number=self.number
            ),
            title=self.title,
            url=self.html_url,
            author=account(self.user),
            is_open=self.state == "open",
            head=self._head(),
        )

    def _head(self) -> model.Head | None:
        if not (self.head and self.base):
            return None
        return model.Head(
            commit=self.head.sha,
            ref=f"refs/pull/{self.number}/head",
            base_branch=self.base.ref,
            branch=self.head.ref if self.head.repo else None,
            repo_id=str(self.head.repo.id) if self.head.repo else None,
            maintainers_may_push=self.maintainer_can_modify,
        )
