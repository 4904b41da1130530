"""Reviews, pieced together from the three places that each hold a part of them.

The list of reviews has the verdict, but the time of drafting and the text as first written. The
timeline has the submission. Inline comments hang under a review, and so do all later replies to
them, whoever wrote those.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from forgebot.forges.gitea.api import Gone, RepoApi, pages
from forgebot.forges.gitea.payloads import GHOST, Inline, TimelineEntry, User
from forgebot.forges.model import Account, Remark
from forgebot.forges.shapes import Row

# Drafts and requests for a review are listed too, with other states.
_VERDICTS: dict[str, Literal["comment", "approve", "request_changes"]] = {
    "COMMENT": "comment",
    "APPROVED": "approve",
    "REQUEST_CHANGES": "request_changes",
}


class ListedReview(Row, kw_only=True):
    """A review as the list of a pull request's reviews shows it."""

    state: str
    updated_at: datetime
    user: User | None = None
    body: str | None = None
    comments_count: int = 0
    html_url: str = ""


@dataclass(frozen=True)
class Review:
    """A submitted review: its listing, its timeline entry and the inline comments under it."""

    listed: ListedReview
    submission: TimelineEntry | None
    """The review's entry in the timeline, or None if the timeline does not show it."""
    comments: Sequence[Inline] = ()

    @property
    def id(self) -> int:
        return self.listed.id

    @property
    def author(self) -> Account:
        if self.submission:
            return self.submission.author
        return self.listed.user.account if self.listed.user else GHOST

    @property
    def submitted(self) -> float:
        # The listed time is second best, since a dismissal moves it.
        return self.submission.created if self.submission else self.listed.updated_at.timestamp()

    @property
    def text(self) -> str:
        return (self.submission or self.listed).body or ""

    def _is_note(self, comment: Inline) -> bool:
        # All comments share one sequence of ids, which orders them within a second too.
        entry = self.submission
        came_first = comment.id < entry.id if entry else comment.created <= self.submitted
        return came_first and comment.author.id == self.author.id

    @property
    def notes(self) -> list[Inline]:
        """The inline comments that were submitted with the review."""
        return [comment for comment in self.comments if self._is_note(comment)]

    @property
    def replies(self) -> list[Inline]:
        """The inline comments that were added after the submission, by anyone."""
        return [comment for comment in self.comments if not self._is_note(comment)]

    @property
    def edited_notes(self) -> list[Inline]:
        """The notes that changed after the submission. Changes to a draft do not count."""
        return [note for note in self.notes if note.updated > self.submitted]

    @property
    def is_edited(self) -> bool:
        entry = self.submission
        is_rewritten = entry and (entry.is_touched or self.text != (self.listed.body or ""))
        return bool(is_rewritten or self.edited_notes)

    @property
    def updated(self) -> float:
        parts = [*self.notes, *filter(None, [self.submission])]
        return max([self.submitted, *(part.updated for part in parts)])

    @property
    def remark(self) -> Remark:
        notes = tuple(note.note for note in self.notes)
        # A review with no text has no box of its own, in which a reaction could show.
        shown = notes[0].id if notes and not self.text else None
        return Remark(
            kind="review",
            id=shown or (str(self.submission.id) if self.submission else ""),
            author=self.author,
            text=self.text,
            url=self.listed.html_url,
            created_at=self.submitted,
            verdict=_VERDICTS[self.listed.state],
            notes=notes,
        )


async def submitted_reviews(api: RepoApi, number: int) -> list[Review]:
    """Read a pull request's reviews, oldest first, without their inline comments.

    Those cost a request for each review.
    """
    listing = await pages(api.get, f"/pulls/{number}/reviews", ListedReview)
    if not (listed := [review for review in listing if review.state in _VERDICTS]):
        return []
    timeline = await api.timeline(number, sum(review.comments_count for review in listing))
    # A draft that was made through the API has an earlier entry as well. The last one counts.
    entries = {entry.review_id: entry for entry in timeline if entry.type == "review"}
    reviews = [Review(review, entries.get(review.id)) for review in listed]
    return sorted(reviews, key=lambda review: (review.submitted, review.id))


async def with_comments(api: RepoApi, number: int, review: Review) -> Review:
    comments: list[Inline] = []
    if review.listed.comments_count:
        with suppress(Gone):
            comments = await api.rows(f"/pulls/{number}/reviews/{review.id}/comments", Inline)
    return Review(review.listed, review.submission, sorted(comments, key=lambda item: item.id))


async def whole_reviews(api: RepoApi, number: int) -> list[Review]:
    """Read a pull request's reviews, oldest first, with their inline comments."""
    reviews = await submitted_reviews(api, number)
    return [await with_comments(api, number, review) for review in reviews]


def with_resolutions(reviews: Sequence[Review]) -> Sequence[Review]:
    """Give each inline reply the resolver of its discussion, which is its review and its line."""
    for review in reviews:
        first: dict[tuple[str, int, int], Inline] = {}
        for comment in review.comments:
            line = comment.path, comment.position, comment.original_position
            comment.resolver = first.setdefault(line, comment).resolver
    return reviews
