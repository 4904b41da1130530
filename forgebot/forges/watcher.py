"""Finds events other than text: opening, labelling, assigning, pushing, failed checks and more.

Neither a webhook nor a listing has an id for these, and some do not say who or which. So both only
give a hint, and the issue's own history tells the rest, under the same key either way.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, Protocol, Self, get_args

from msgspec import Struct
from msgspec.structs import replace

from forgebot.errors import ForgeUnavailable
from forgebot.forges import model
from forgebot.forges.code import Code
from forgebot.forges.http import ForgeClient

Act = Literal["labelled", "assigned", "closed", "unassigned", "review_requested", "ready", "pushed"]
ACTS: tuple[Act, ...] = get_args(Act)
ASSIGNING: tuple[Act, ...] = ("assigned", "unassigned")
"""Either is looked for with the other, so that they are reported in their order."""
CHECK_FAILED = "check.failed"

# An action's entry in the history is stamped a moment apart from its subject.
STAMPING_SECONDS = 5
# A webhook may be quicker than the replica that serves the history.
LAG_SECONDS = 60
WATCHED_PULLS = 10
NOBODY = model.Account("", "")


def type_of(kind: model.SubjectKind, act: str) -> str:
    """Name an event as rules do, such as `issue.labelled`."""
    return f"{'pull_request' if kind == 'pull' else 'issue'}.{act}"


class PollHint(Struct, tag="lead", frozen=True, kw_only=True):
    """Points at an issue or commit whose history may hold a new event.

    Hints are stored in the database, so fields are only ever added.
    """

    place: model.Place
    acts: tuple[Act, ...] = ()
    since: float = 0
    polled_at: float = 0
    """The time of the poll, which tells its hint from the next poll's."""
    is_promised: bool = False
    """Whether the forge has said that the history has an entry, so a missing one is awaited."""
    commit: str = ""
    """The commit on which a check failed. `place` then has a number only if the forge gave one."""
    wording: model.Wording | None = None
    assignees: tuple[str, ...] = ()
    """With `wording`, the issue as a webhook about an assignment showed it."""

    @property
    def types(self) -> set[str]:
        """The types of event that this hint could lead to."""
        return {CHECK_FAILED} if self.commit else {type_of(self.place.kind, a) for a in self.acts}

    @classmethod
    def of_change(
        cls, place: model.Place, acts: Iterable[Act], at: float, *, is_promised: bool = False
    ) -> Self:
        """Make a hint from a webhook. `at` is the issue's time of change as the action left it."""
        since = at - STAMPING_SECONDS
        return cls(place=place, acts=tuple(acts), since=since, is_promised=is_promised)

    def showing(self, title: str, text: str | None, assignees: Iterable[str]) -> Self:
        """Add the issue as the webhook showed it, if the hint is about an assignment."""
        if "assigned" not in self.acts:
            return self
        return replace(self, wording=model.Wording(title, text or ""), assignees=tuple(assignees))

    def wording_at(self, entry: "HistoryEntry") -> model.Wording | None:
        """Return how the issue read at an assignment, if the webhook was about that one."""
        is_it = entry.act == "assigned" and entry.assignee in self.assignees
        return self.wording if is_it and entry.at <= self.since + 2 * STAMPING_SECONDS else None

    @classmethod
    def of_failure(cls, repo_id: int, commit: str, pull: int = 0) -> Self:
        """Make a hint that a check has failed on a commit."""
        return cls(place=model.Place(repo_id=str(repo_id), kind="pull", number=pull), commit=commit)


class HistoryEntry(Struct, frozen=True, kw_only=True):
    """One labelling, assignment or other act in the history of an issue or pull request."""

    id: str
    act: Act
    actor: model.Account
    at: float
    label: str = ""
    assignee: str = ""
    merged: bool = False


def openings(
    events: Iterable[model.Event], since: float | None = None
) -> Iterator[model.RepoEvent]:
    """Yield an `opened` event for each new body. `since` is given for a poll's events."""
    for event in events:
        if not (isinstance(event, model.Written) and (body := event.remark).kind == "body"):
            continue
        is_new = event.edit is None if since is None else body.created_at >= since
        if is_new:
            place = event.subject.place
            yield model.RepoEvent(
                key=f"opened:{place.repo_id}:{place.kind}:{place.number}",
                type=type_of(place.kind, "opened"),
                repo=event.repo,
                subject=event.subject,
                actor=body.author,
                at=body.created_at,
                text=body.text,
            )


class WatchedForge(Protocol):
    """The part of `Forge` that a watcher uses."""

    @property
    def client(self) -> ForgeClient: ...
    @property
    def code(self) -> Code: ...
    async def clock(self) -> float: ...
    async def repo(self, repo_id: str, *, fresh: bool = False) -> model.Repo: ...
    async def subject(self, place: model.Place) -> model.Subject: ...
    async def checks(self, repo_id: str, commit: str) -> list[model.Check]: ...


class Watcher(ABC):
    """Turns hints into events. An adapter overrides the abstract methods."""

    def __init__(self, forge: WatchedForge) -> None:
        self.forge = forge

    @abstractmethod
    def hint(self, webhook: model.Webhook) -> PollHint | None:
        """Say where a webhook suggests looking, if anywhere, without any I/O."""

    @abstractmethod
    async def history(
        self, place: model.Place, acts: Collection[Act], since: float
    ) -> list[HistoryEntry]:
        """Read an issue's history. It may hold more than the entries that were asked for."""

    @abstractmethod
    async def may_be_edited(self, place: model.Place, since: float) -> bool:
        """Say whether an issue's title or text may have changed after that time."""

    @abstractmethod
    async def open_pulls(self, repo: model.Repo) -> list[tuple[model.Subject, float]]:
        """Read one page of open pull requests with their times of change, the latest first."""

    def is_due_for_checks(self, repo: model.Repo) -> bool:
        """Say whether this poll of a repository should read its checks. Called once for each."""
        return True

    async def tip(self, repo: model.Repo) -> str | None:
        """Return the commit at the head of the default branch."""
        return await self.forge.code.tip(repo.id, repo.default_branch)

    async def follow(
        self, repo: model.Repo, hint: PollHint, types: Collection[str]
    ) -> list[model.RepoEvent]:
        """Find the events that a hint points at, oldest first.

        No request is made unless the hint could give one of `types`.
        """
        if hint.commit:
            return await self._follow_check(repo, hint) if CHECK_FAILED in types else []
        place = hint.place
        acts = [act for act in hint.acts if type_of(place.kind, act) in types]
        history = await self.history(place, acts, hint.since) if acts else []
        entries = [entry for entry in history if entry.act in acts and entry.at >= hint.since]
        if not entries:
            if acts and hint.is_promised and await self.forge.clock() < hint.since + LAG_SECONDS:
                raise ForgeUnavailable("the history does not show this webhook's event yet")
            return []
        subject = await self.forge.subject(place)
        return [
            model.RepoEvent(
                key=f"{entry.act}:{entry.id}",
                type=type_of(place.kind, entry.act),
                repo=repo,
                subject=subject,
                actor=entry.actor,
                at=entry.at,
                label=entry.label,
                assignee=entry.assignee,
                merged=entry.merged,
                wording=hint.wording_at(entry),
            )
            for entry in sorted(entries, key=lambda entry: entry.at)
        ]

    async def failures(self, repo: model.Repo, since: float) -> list[model.RepoEvent]:
        """Find checks that failed since then, on the default branch and on recent pull requests."""
        pulls = [pull for pull, at in await self.open_pulls(repo) if at >= since]
        found = [await self._failed(repo, pull) for pull in pulls[:WATCHED_PULLS]]
        found.append(await self._failed(repo, None, await self.tip(repo)))
        return [event for events in found for event in events if event.at >= since]

    async def _follow_check(self, repo: model.Repo, hint: PollHint) -> list[model.RepoEvent]:
        """Find a commit's failed checks, unless it is no longer the head of anything."""
        if hint.place.exists:
            pulls = [await self.forge.subject(hint.place)]
        else:
            listed = await self.open_pulls(repo)
            pulls = [pull for pull, _ in listed if pull.head and pull.head.commit == hint.commit]
        found = [await self._failed(repo, pull) for pull in pulls if pull.is_open]
        if await self.tip(repo) == hint.commit:
            found.append(await self._failed(repo, None, hint.commit))
        return [event for events in found for event in events]

    async def _failed(
        self, repo: model.Repo, pull: model.Subject | None, commit: str | None = None
    ) -> list[model.RepoEvent]:
        """Make an event for each failed check of a pull request's head, or else of `commit`."""
        commit = pull.head.commit if pull and pull.head else commit
        if not commit:
            return []
        subject = pull or model.Subject(
            place=model.Place(repo_id=repo.id, kind="issue", number=0),
            title=repo.default_branch,
            url=repo.url,
            author=NOBODY,
            is_open=True,
        )
        return [
            model.RepoEvent(
                key=f"check:{repo.id}:{subject.place.number}:{commit}:{check.name}",
                type=CHECK_FAILED,
                repo=repo,
                subject=subject,
                actor=pull.author if pull else None,
                at=check.at,
                check=check,
                commit=commit,
            )
            for check in await self.forge.checks(repo.id, commit)
            if check.state == "failure"
        ]
