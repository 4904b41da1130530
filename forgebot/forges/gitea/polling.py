"""Finding by polling what webhooks would have told.

Two listings show every change: the issues, pull requests among them, and the comments. Reviews
and inline replies show only as a change to their pull request.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx

from forgebot.errors import ForgeUnavailable
from forgebot.forges.gitea.api import Gone, RepoApi, pages, timestamp
from forgebot.forges.gitea.payloads import TICK, Comment, Issue, order, written
from forgebot.forges.gitea.reviews import Review, whole_reviews
from forgebot.forges.http import server_time
from forgebot.forges.model import Cursor, Edit, Event, Repo, StateChanged, Subject, Written

# A row is stamped before it is committed, and the Date header may be a proxy's.
OVERLAP_SECONDS = 30
# How long a new issue may have been busy, unseen, with its body still taken as the author's.
NEW_ISSUE_SECONDS = 900
MOST_REMEMBERED = 100


@dataclass(frozen=True)
class _Window:
    """The stretch of time that one poll covers, and what earlier polls have already read in it."""

    floor: float
    start: float
    newest_number: int
    """Issues up to this one have been seen before."""
    settled: frozenset[str]
    """Changes inside the overlap that have been read in full."""

    @classmethod
    def of(cls, cursor: Cursor) -> "_Window":
        floor = int(cursor.floor)
        return cls(
            floor=floor,
            start=max(int(cursor.since) - OVERLAP_SECONDS, floor),
            newest_number=int(cursor.memo.get("newest", 0)),
            settled=frozenset(cursor.memo.get("settled", "").split()),
        )

    def holds(self, created: float, updated: float) -> bool:
        return created >= self.floor and updated >= self.start

    def is_news(self, row: Issue | Comment) -> bool:
        return _mark(row) not in self.settled

    def advanced(self, rows: Sequence[Issue | Comment], now: float) -> Cursor:
        """Return the cursor for the next poll."""
        # A row of the present second may change again and keep its time.
        settled = [_mark(row) for row in rows if now - OVERLAP_SECONDS <= row.updated < now - TICK]
        numbers = [self.newest_number, *(row.number for row in rows if isinstance(row, Issue))]
        memo = {"newest": str(max(numbers)), "settled": " ".join(settled[:MOST_REMEMBERED])}
        return Cursor(floor=self.floor, since=now, memo=memo)


def _mark(row: Issue | Comment) -> str:
    return f"{type(row).__name__[0]}{row.id}@{row.updated:.0f}"


class _NameTaken(Exception):
    """Raised when the listings belong to another repository that has taken this one's name."""


async def poll(api: RepoApi, cursor: Cursor) -> tuple[list[Event], Cursor]:
    with suppress(_NameTaken):
        return await _scan(api, cursor)
    await api.follow()
    with suppress(_NameTaken):
        return await _scan(api, cursor)
    raise ForgeUnavailable(f"{api.repo.name} is now the name of another repository")


async def _scan(api: RepoApi, cursor: Cursor) -> tuple[list[Event], Cursor]:
    window, times = _Window.of(cursor), []

    async def get(path: str, **options: Any) -> httpx.Response:
        response = await api.get(path, **options)
        times.append(server_time(response))
        return response

    since = {"since": timestamp(window.start)}
    issues = await pages(get, "/issues", Issue, {**since, "state": "all"})
    comments = await pages(get, "/issues/comments", Comment, since)
    if not issues and not comments:
        # Empty listings do not show whose they are. If the name has passed to a new repository,
        # staying here loses nothing.
        return [], cursor

    subjects = {issue.number: _subject(api.repo, issue) for issue in issues}
    said = [row for row in comments if window.is_news(row) and row.created >= window.floor]
    for number in {comment.number for comment in said} - subjects.keys():
        with suppress(Gone):
            subjects[number] = _subject(api.repo, await api.issue(number))

    texts = [
        written(api.repo, subject, row.remark("comment"), Edit() if row.is_touched else None)
        for row in said
        if (subject := subjects.get(row.number))
    ]
    changed = [issue for issue in reversed(issues) if window.is_news(issue)]
    for issue in changed:
        with suppress(Gone):
            texts += await _read_issue(api, issue, subjects[issue.number], window)
    texts.sort(key=lambda event: order(event.remark))
    # A row does not show that it was reopened, so every change may be one.
    states = [StateChanged(repo=api.repo, subject=subjects[issue.number]) for issue in changed]
    return [*texts, *states], window.advanced([*issues, *comments], times[0])


def _subject(repo: Repo, issue: Issue) -> Subject:
    if issue.repository and str(issue.repository.id) != repo.id:
        raise _NameTaken
    return issue.subject(repo.id)


async def _read_issue(
    api: RepoApi, issue: Issue, subject: Subject, window: _Window
) -> list[Written]:
    reviews = await whole_reviews(api, issue.number) if subject.place.kind == "pull" else []
    events = list(_review_events(api.repo, subject, reviews, window))
    if issue.created >= window.floor:
        edit = Edit() if await _may_be_edited(api, issue, reviews, window) else None
        events.append(written(api.repo, subject, issue.remark("body"), edit))
    return events


async def _may_be_edited(
    api: RepoApi, issue: Issue, reviews: Sequence[Review], window: _Window
) -> bool:
    """Say whether an issue's body may have been edited.

    An issue has one time of change, which a comment or a label moves as an edit does.
    """
    if not issue.is_touched:
        return False
    if issue.number <= window.newest_number or issue.updated > issue.created + NEW_ISSUE_SECONDS:
        return True
    # It is new to us. Trust it if something else that happened accounts for the change.
    inline = [comment for review in reviews for comment in review.comments]
    others = [*await api.timeline(issue.number, len(inline)), *inline]
    return issue.updated > max([issue.created, *(other.created for other in others)]) + TICK


def _review_events(
    repo: Repo, subject: Subject, reviews: Sequence[Review], window: _Window
) -> Iterator[Written]:
    for review in reviews:
        if window.holds(review.submitted, review.updated):
            edit = Edit() if review.is_edited else None
            yield written(repo, subject, review.remark, edit, review_id=review.id)
        for reply in review.replies:
            if window.holds(reply.created, reply.updated):
                yield written(repo, subject, reply.note, Edit() if reply.is_touched else None)
