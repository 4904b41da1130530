"""Groups GitHub's texts into messages, and gives each its key."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from forgebot.forges.github.shapes import Comment, InlineComment, Issue, Review, Text, account
from forgebot.forges.model import Remark

# A review and its comments are saved in one request, but not in one instant.
SUBMISSION_SECONDS = 10
_VERDICTS: dict[str, Literal["approve", "request_changes"]] = {
    "approved": "approve",
    "changes_requested": "request_changes",
}


@dataclass(frozen=True)
class Message:
    """A body, a comment or a review, with the texts of GitHub's API that make it up."""

    key: str
    remark: Remark
    texts: tuple[Text, ...]
    drafted_until: float = 0
    """The end of a review's drafting. Nobody but the author could have made an edit before it."""

    def edited_at(self, edits: Mapping[str, float], text: Text | None = None) -> float:
        """Return when the message, or one text of it, was last edited, or 0 for never.

        A text that is missing from `edits` counts as edited at its last change of any kind.
        """
        texts = [text] if text else self.texts
        latest = max(edits.get(each.node_id, each.touched_at) for each in texts)
        return latest if latest > self.drafted_until else 0


def of_body(repo_id: str, issue: Issue) -> Message:
    return Message(f"body:{repo_id}:{issue.number}", issue.as_body(), (issue,))


def of_comment(comment: Comment) -> Message:
    return Message(f"comment:{comment.id}", comment.as_remark("comment"), (comment,))


def of_reviews(reviews: Iterable[Review], comments: Iterable[InlineComment]) -> list[Message]:
    """Group inline comments with their reviews. Drafts, and comments of other reviews, give
    nothing.
    """
    by_review = defaultdict(list)
    for comment in sorted(comments, key=lambda comment: comment.id):
        by_review[comment.pull_request_review_id].append(comment)
    messages, alone = [], by_review[None]
    for review in reviews:
        if review.submitted_at is None:
            continue
        submitted_at = review.submitted_at.timestamp()
        own: list[InlineComment] = []
        for comment in by_review[review.id]:
            in_time = comment.created_at.timestamp() <= submitted_at + SUBMISSION_SECONDS
            together = in_time and account(comment.user) == account(review.user)
            (own if together else alone).append(comment)
        if review.body or own or review.state.lower() in _VERDICTS:
            remark = _review_remark(review, submitted_at, own)
            drafted_until = submitted_at + 1
            messages.append(Message(f"review:{review.id}", remark, (review, *own), drafted_until))
    return messages + [Message(f"inline:{each.id}", each.as_note(), (each,)) for each in alone]


def _review_remark(review: Review, submitted_at: float, comments: list[InlineComment]) -> Remark:
    verdict = _VERDICTS.get(review.state.lower())
    notes = tuple(comment.as_note() for comment in comments)
    # GitHub wraps each reply in a review that says nothing else.
    if len(notes) == 1 and comments[0].in_reply_to_id and not (review.body or verdict):
        return replace(notes[0], created_at=submitted_at)
    return Remark(
        kind="review",
        id=str(review.id),
        author=account(review.user),
        text=review.body or "",
        url=review.html_url,
        created_at=submitted_at,
        verdict=verdict or "comment",
        notes=notes,
    )
