"""The interface for posting a review whose comments stand on lines of a pull request's diff.

What is posted is described in `review_text.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from forgebot.errors import ForgeError
from forgebot.forges import review_text
from forgebot.forges.model import Account, Line, Place, Remark, Subject
from forgebot.forges.review_text import LineComment, NewReview


class PostedComment(Struct, frozen=True, kw_only=True):
    """The inline comment that a `LineComment` became. It may be stored."""

    id: str
    """The same as its `Remark.id`."""
    url: str
    line: Line
    """Where `Forge.post` answers it. A reply's `Remark.line` has the same path and discussion."""


class PostedReview(Struct, frozen=True, kw_only=True):
    """A review as the forge now has it."""

    url: str
    comments: dict[str, PostedComment]
    """By `LineComment.key`. One that is missing here was written into the summary instead."""


class ReviewedForge(Protocol):
    """The part of `Forge` that reviews use."""

    @property
    def max_comment_characters(self) -> int: ...
    async def subject(self, place: Place) -> Subject: ...
    async def comments(self, subject: Subject) -> list[Remark]: ...


class Reviews(ABC):
    """Posts reviews and follows their discussions. Override `submit` and `clear_request`, and
    `resolve` if the forge can.

    Errors are handled as `Forge` describes.
    """

    def __init__(self, forge: ReviewedForge) -> None:
        self.forge = forge

    async def post(self, place: Place, review: NewReview, bot: Account) -> PostedReview:
        """Post a review that neither approves nor rejects. A repeat posts only what is missing.

        A comment goes into the summary if the forge refuses its line, or would show it on another
        one because the head has moved.
        """
        subject = await self.forge.subject(place)
        summary, placed = await self._find(subject, review, bot)
        if summary is None:
            missing = [each for each in review.comments if each.key not in placed]
            await self.submit(subject, review, missing, bot)
            summary, placed = await self._find(subject, review, bot)
        if summary is None:
            raise ForgeError("the forge took the review, but does not list it")
        return PostedReview(url=summary.url, comments=placed)

    async def resolved(self, place: Place) -> set[str]:
        """Return the ids of the inline comments whose discussions are resolved."""
        remarks = await self.remarks(await self.forge.subject(place))
        return {remark.id for remark in remarks if remark.line and remark.is_resolved}

    async def resolve(self, place: Place, comment: PostedComment) -> bool:
        """Resolve a comment's discussion. Return False if the forge cannot, or it is gone."""
        return False

    @abstractmethod
    async def clear_request(self, place: Place, bot: Account) -> None:
        """Take back any request for the bot's review, so that a person can make another."""

    @abstractmethod
    async def submit(
        self, subject: Subject, review: NewReview, comments: Sequence[LineComment], bot: Account
    ) -> None:
        """Post these of a review's comments, and its summary no sooner than they."""

    async def remarks(self, subject: Subject) -> list[Remark]:
        """Read each text of a pull request by itself, the inline comments of reviews included."""
        found = await self.forge.comments(subject)
        return [part for remark in found for part in (remark, *remark.notes)]

    def summary(self, review: NewReview, unplaced: Sequence[LineComment]) -> str:
        """Write a review's summary, with the comments that get no line."""
        return review_text.summary(review, unplaced, self.forge.max_comment_characters)

    async def _find(
        self, subject: Subject, review: NewReview, bot: Account
    ) -> tuple[Remark | None, dict[str, PostedComment]]:
        own = [each for each in await self.remarks(subject) if each.author.id == bot.id]
        by_marker = {each.text.rstrip().rpartition("\n")[2]: each for each in own}
        placed = {
            comment.key: PostedComment(id=found.id, url=found.url, line=found.line)
            for comment in review.comments
            if (found := by_marker.get(review.marker(comment))) and found.line
        }
        return by_marker.get(review.marker()), placed
