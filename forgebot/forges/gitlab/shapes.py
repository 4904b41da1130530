"""The parts of the JSON in GitLab's API that matter."""

from datetime import datetime

from msgspec import Struct

from forgebot.forges.model import Account, Head, Line, Place, Remark, Repo, Subject, SubjectKind
from forgebot.forges.shapes import Row

PLURALS: dict[SubjectKind, str] = {"issue": "issues", "pull": "merge_requests"}
NOBODY = Account("0", "ghost")


def path_of(place: Place) -> str:
    return f"/projects/{place.repo_id}/{PLURALS[place.kind]}/{place.number}"


class Commit(Struct):
    """A commit, of which only the id is needed."""

    id: str


class User(Struct):
    """A user in GitLab's JSON."""

    id: int
    username: str


def account(user: User | None) -> Account:
    return Account(str(user.id), user.username) if user else NOBODY


class Project(Struct):
    """A repository in GitLab's JSON."""

    id: int
    path_with_namespace: str
    namespace: Row
    web_url: str
    default_branch: str | None = None
    ssh_url_to_repo: str = ""

    def as_repo(self) -> Repo:
        return Repo(
            id=str(self.id),
            name=self.path_with_namespace,
            owner_id=str(self.namespace.id),
            default_branch=self.default_branch or "main",
            url=self.web_url,
            ssh_url=self.ssh_url_to_repo,
        )


class Pipeline(Struct):
    """The project and commit on which a pipeline ran."""

    project_id: int
    sha: str
    id: int = 0


class Issuable(Struct, kw_only=True):
    """An issue or a merge request."""

    id: int
    iid: int
    project_id: int
    title: str
    state: str
    web_url: str
    created_at: datetime
    updated_at: datetime
    author: User | None = None
    description: str | None = None
    confidential: bool = False
    sha: str | None = None
    target_branch: str | None = None
    source_branch: str | None = None
    source_project_id: int | None = None
    allow_collaboration: bool | None = None
    head_pipeline: Pipeline | None = None
    labels: list[str] | None = None
    assignees: list[User] | None = None
    user_notes_count: int | None = None

    @property
    def place(self) -> Place:
        kind: SubjectKind = "pull" if self.target_branch else "issue"
        return Place(repo_id=str(self.project_id), kind=kind, number=self.iid)

    def as_subject(self) -> Subject:
        return Subject(
            place=self.place,
            title=self.title,
            url=self.web_url,
            author=account(self.author),
            # A merge request is "locked" for the moment in which it is being merged.
            is_open=self.state in ("opened", "locked"),
            head=self._head(),
        )

    def _head(self) -> Head | None:
        if not self.target_branch:
            return None
        source = self.source_project_id
        return Head(
            commit=self.sha or "",
            ref=f"refs/merge-requests/{self.iid}/head",
            base_branch=self.target_branch,
            branch=self.source_branch if source else None,
            repo_id=str(source) if source else None,
            maintainers_may_push=bool(self.allow_collaboration),
        )

    def as_body(self) -> Remark:
        return Remark(
            kind="body",
            id=str(self.iid),
            author=account(self.author),
            text=self.description or "",
            url=self.web_url,
            created_at=self.created_at.timestamp(),
        )


class Position(Struct):
    """The line of a diff that a note is attached to."""

    new_path: str | None = None
    old_path: str | None = None
    new_line: int | None = None
    old_line: int | None = None
    head_sha: str | None = None

    def as_line(self, discussion: str) -> Line | None:
        path = self.new_path or self.old_path
        if not path:
            return None
        number, old_side = self.new_line or self.old_line, bool(self.old_line and not self.new_line)
        return Line(path=path, number=number, old_side=old_side, discussion=discussion)


class Note(Struct, kw_only=True):
    """A comment, or with `system` a line of history that GitLab wrote."""

    id: int
    created_at: datetime
    updated_at: datetime
    author: User | None = None
    body: str | None = None
    system: bool = False
    internal: bool | None = None
    confidential: bool | None = None
    """What `internal` was called before."""
    position: Position | None = None
    resolved: bool | None = None


class Discussion(Struct):
    """A note and its replies."""

    id: str
    notes: list[Note]
