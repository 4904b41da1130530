"""Posts a review as one discussion for each line and then a note, and resolves discussions."""

from collections.abc import Sequence

from msgspec import Struct

from forgebot.errors import skip_on_status
from forgebot.forges import review_text
from forgebot.forges.gitlab import messages
from forgebot.forges.gitlab.quick_actions import defuse
from forgebot.forges.gitlab.shapes import Discussion, path_of
from forgebot.forges.http import ForgeClient
from forgebot.forges.linked import escaped, every, one
from forgebot.forges.model import Account, Place, Remark, Subject
from forgebot.forges.review_text import LineComment, NewReview
from forgebot.forges.reviews import PostedComment, ReviewedForge, Reviews
from forgebot.forges.shapes import Row

MOST_LINES_ABOVE = 100
"""How far a suggestion may reach. GitLab would apply a longer one to fewer lines."""


class _Version(Struct):
    """The commits of a merge request's diff after one push."""

    head_commit_sha: str | None = None
    base_commit_sha: str | None = None
    start_commit_sha: str | None = None


class _Request(Struct):
    """A merge request's reviewers."""

    reviewers: list[Row] | None = None


class GitLabReviews(Reviews):
    """The `Reviews` interface on GitLab."""

    def __init__(self, forge: ReviewedForge, client: ForgeClient) -> None:
        super().__init__(forge)
        self._client = client

    async def remarks(self, subject: Subject) -> list[Remark]:
        found = await every(self._client, f"{path_of(subject.place)}/discussions", Discussion)
        grouped = messages.of_notes(subject.url, found)
        return [piece.remark for message in grouped for piece in message.pieces]

    async def submit(
        self, subject: Subject, review: NewReview, comments: Sequence[LineComment], bot: Account
    ) -> None:
        path = path_of(subject.place)
        versions = await every(self._client, f"{path}/versions", _Version) if comments else []
        # GitLab carries a comment on an older version forward, or shows it as outdated.
        version = next((each for each in versions if each.head_commit_sha == review.commit), None)
        unplaced = [
            comment
            for comment in comments
            if not (version and await self._place(path, review, comment, version))
        ]
        summary = {"body": defuse(self.summary(review, unplaced))}
        await self._client.request("POST", f"{path}/notes", json=summary)

    async def _place(
        self, path: str, review: NewReview, comment: LineComment, version: _Version
    ) -> bool:
        """Start a discussion on a comment's last line, and say whether GitLab took it."""
        first, last = comment.span
        block = f"suggestion:-{last - first}+0" if last - first <= MOST_LINES_ABOVE else ""
        limit = self.forge.max_comment_characters
        text = review_text.inline(review, comment, limit, block=block, shows_range=False)
        lines = {"old_line": comment.line.old, "new_line": comment.line.new}
        position = {
            "position_type": "text",
            "base_sha": version.base_commit_sha,
            "start_sha": version.start_commit_sha,
            "head_sha": version.head_commit_sha,
            "old_path": comment.old_path or comment.path,
            "new_path": comment.path,
            **{name: number for name, number in lines.items() if number},
        }
        with skip_on_status(400, 422):
            body = {"body": defuse(text), "position": position}
            await self._client.request("POST", f"{path}/discussions", json=body)
            return True
        return False

    async def resolve(self, place: Place, comment: PostedComment) -> bool:
        with skip_on_status(403, 404):
            path = f"{path_of(place)}/discussions/{escaped(comment.line.discussion)}"
            await self._client.request("PUT", path, json={"resolved": True})
            return True
        return False

    async def clear_request(self, place: Place, bot: Account) -> None:
        # Notes do not count as a review, so GitLab would never offer to ask the bot again.
        found = await one(self._client, path_of(place), _Request)
        present = [each.id for each in found.reviewers or ()]
        if int(bot.id) in present:
            others = [each for each in present if each != int(bot.id)]
            await self._client.request("PUT", path_of(place), json={"reviewer_ids": others or [0]})
