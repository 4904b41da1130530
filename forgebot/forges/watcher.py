"""What happens on a forge apart from text: opening, labelling, assigning, closing, failed checks.

Neither a webhook nor a listing has an id for these, and some do not say who or which. So both
only give a lead, and the subject's own history tells the rest, under the same key either way.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Generic, Literal, TypeVar, get_args

from msgspec import Struct

from forgebot.errors import ForgeUnavailable
from forgebot.forges.model import (
    Account,
    Event,
    Place,
    Repo,
    RepoEvent,
    Subject,
    SubjectKind,
    Webhook,
    Written,
)

if TYPE_CHECKING:
    from forgebot.forges.base import Forge

F = TypeVar("F", bound="Forge")
Act = Literal["labelled", "assigned", "closed"]
ACTS: tuple[Act, ...] = get_args(Act)
CHECK_FAILED = "check.failed"

# An action's entry in the history is stamped a moment apart from its subject.
STAMPING_SECONDS = 5
# A webhook may be quicker than the replica that serves the history.
LAG_SECONDS = 60
WATCHED_PULLS = 10
NOBODY = Account("", "")


def type_of(kind: SubjectKind, act: str) -> str:
    return f"{'pull_request' if kind == 'pull' else 'issue'}.{act}"


class PollHint(Struct, tag="lead", frozen=True, kw_only=True):
    """Where something may have happened. It is stored."""

    place: Place
    acts: tuple[Act, ...] = ()
    since: float = 0
    polled_at: float = 0
    """Tells one poll's lead from the next one's."""
    is_promised: bool = False
    """The forge has said that there is an entry."""
    commit: str = ""
    """On which a check failed. `place` then has a number only if the forge gave one."""

    @property
    def types(self) -> set[str]:
        return {CHECK_FAILED} if self.commit else {type_of(self.place.kind, a) for a in self.acts}


class Entry(Struct, frozen=True, kw_only=True):
    """One line of a subject's history."""

    id: str
    act: Act
    actor: Account
    at: float
    label: str = ""
    assignee: str = ""
    merged: bool = False


def announced(
    place: Place, acts: Iterable[Act], at: float, *, is_promised: bool = False
) -> PollHint:
    """From a webhook, which shows the subject's time of change as the action left it."""
    since = at - STAMPING_SECONDS
    return PollHint(place=place, acts=tuple(acts), since=since, is_promised=is_promised)


def failed_on(repo_id: int, commit: str, pull: int = 0) -> PollHint:
    return PollHint(place=Place(repo_id=str(repo_id), kind="pull", number=pull), commit=commit)


def openings(events: Iterable[Event], since: float | None = None) -> Iterator[RepoEvent]:
    """Among a webhook's events, or with `since` among a poll's."""
    for event in events:
        if not (isinstance(event, Written) and (body := event.remark).kind == "body"):
            continue
        if event.edit is None if since is None else body.created_at >= since:
            place = event.subject.place
            yield RepoEvent(
                key=f"opened:{place.repo_id}:{place.kind}:{place.number}",
                type=type_of(place.kind, "opened"),
                repo=event.repo,
                subject=event.subject,
                actor=body.author,
                at=body.created_at,
                text=body.text,
            )


class Watcher(ABC, Generic[F]):
    def __init__(self, forge: F) -> None:
        self.forge = forge

    @abstractmethod
    def lead(self, webhook: Webhook) -> PollHint | None:
        """No I/O."""

    @abstractmethod
    async def history(self, place: Place, acts: Collection[Act], since: float) -> list[Entry]:
        """At least those entries."""

    @abstractmethod
    async def open_pulls(self, repo: Repo) -> list[tuple[Subject, float]]:
        """One page, with their heads and times of change, the latest first."""

    @abstractmethod
    async def tip(self, repo: Repo) -> str | None:
        """The default branch's commit."""

    async def follow(self, repo: Repo, lead: PollHint, types: Collection[str]) -> list[RepoEvent]:
        """Oldest first. It asks nothing unless the lead could give one of `types`."""
        if lead.commit:
            return await self._follow_check(repo, lead) if CHECK_FAILED in types else []
        place = lead.place
        acts = [act for act in lead.acts if type_of(place.kind, act) in types]
        history = await self.history(place, acts, lead.since) if acts else []
        entries = [entry for entry in history if entry.act in acts and entry.at >= lead.since]
        if not entries:
            if acts and lead.is_promised and await self.forge.clock() < lead.since + LAG_SECONDS:
                raise ForgeUnavailable("the history does not show this webhook's event yet")
            return []
        subject = await self.forge.subject(place)
        return [
            RepoEvent(
                key=f"{entry.act}:{entry.id}",
                type=type_of(place.kind, entry.act),
                repo=repo,
                subject=subject,
                actor=entry.actor,
                at=entry.at,
                label=entry.label,
                assignee=entry.assignee,
                merged=entry.merged,
            )
            for entry in sorted(entries, key=lambda entry: entry.at)
        ]

    async def failures(self, repo: Repo, since: float) -> list[RepoEvent]:
        """On the default branch and on the pull requests that changed last, since then."""
        pulls = [pull for pull, at in await self.open_pulls(repo) if at >= since]
        found = [await self._failed(repo, pull) for pull in pulls[:WATCHED_PULLS]]
        found.append(await self._failed(repo, None, await self.tip(repo)))
        return [event for events in found for event in events if event.at >= since]

    async def _follow_check(self, repo: Repo, lead: PollHint) -> list[RepoEvent]:
        """A commit that is no longer at the head of anything has been overtaken."""
        if lead.place.exists:
            pulls = [await self.forge.subject(lead.place)]
        else:
            listed = await self.open_pulls(repo)
            pulls = [pull for pull, _ in listed if pull.head and pull.head.commit == lead.commit]
        found = [await self._failed(repo, pull) for pull in pulls if pull.is_open]
        if await self.tip(repo) == lead.commit:
            found.append(await self._failed(repo, None, lead.commit))
        return [event for events in found for event in events]

    async def _failed(
        self, repo: Repo, pull: Subject | None, commit: str | None = None
    ) -> list[RepoEvent]:
        commit = pull.head.commit if pull and pull.head else commit
        if not commit:
            return []
        subject = pull or Subject(
            place=Place(repo_id=repo.id, kind="issue", number=0),
            title=repo.default_branch,
            url=repo.url,
            author=NOBODY,
            is_open=True,
        )
        return [
            RepoEvent(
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
