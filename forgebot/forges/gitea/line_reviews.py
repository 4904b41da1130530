"""Posts reviews with inline comments. The API has no ranges, suggestions or resolving."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from msgspec import Struct

from forgebot.errors import skip_on_status
from forgebot.forges import review_text
from forgebot.forges.code import escape_path
from forgebot.forges.gitea.api import Gone, RepoApi, pages
from forgebot.forges.gitea.reviews import ListedReview
from forgebot.forges.model import Account, Place, Subject
from forgebot.forges.review_text import LineComment, NewReview
from forgebot.forges.reviews import ReviewedForge, Reviews
from forgebot.forges.shapes import from_answer


class _Blob(Struct):
    """A file at one commit."""

    sha: str


class GiteaReviews(Reviews):
    """The `Reviews` interface on Forgejo and Gitea."""

    def __init__(
        self,
        forge: ReviewedForge,
        open: Callable[[str], Awaitable[RepoApi]],
        reviewing: dict[str, asyncio.Lock],
    ) -> None:
        super().__init__(forge)
        self._open, self._reviewing = open, reviewing

    async def submit(
        self, subject: Subject, review: NewReview, comments: Sequence[LineComment], bot: Account
    ) -> None:
        place = subject.place
        api, path = await self._open(place.repo_id), f"/pulls/{place.number}/reviews"
        async with self._reviewing[place.repo_id]:
            # A request that broke off leaves its comments in a draft, which the next would submit.
            for listed in await pages(api.get, path, ListedReview):
                if listed.state == "PENDING" and listed.user and str(listed.user.id) == bot.id:
                    await api.request("DELETE", f"{path}/{listed.id}")
            head = (await self.forge.subject(place)).head
            placed = await _still_in_place(api, review, comments, head.commit if head else "")
            body = {
                "event": "COMMENT",
                "commit_id": review.commit,
                "body": self.summary(review, [each for each in comments if each not in placed]),
                "comments": [self._comment(review, each) for each in placed],
            }
            if placed:
                # Only a review without inline comments ends the request by itself. The forge calls
                # this "declined to review", so it comes first, and the review has the last word.
                await self.clear_request(place, bot)
            await api.request("POST", path, json=body)

    def _comment(self, review: NewReview, comment: LineComment) -> dict[str, object]:
        limit = self.forge.max_comment_characters
        return {
            "path": comment.path,
            "old_position" if comment.is_old_side else "new_position": comment.span[1],
            "body": review_text.inline(review, comment, limit, shows_range=False),
        }

    async def clear_request(self, place: Place, bot: Account) -> None:
        api, path = await self._open(place.repo_id), f"/pulls/{place.number}/requested_reviewers"
        # These mean that there is no request, or that the pull request is closed.
        with skip_on_status(403, 422):
            await api.request("DELETE", path, json={"reviewers": [bot.login]})


async def _still_in_place(
    api: RepoApi, review: NewReview, comments: Sequence[LineComment], head: str
) -> list[LineComment]:
    """Keep the comments whose lines are the same at the head, where the forge puts them all."""
    if head == review.commit:
        return list(comments)
    # A rebase changes the old side too, so only the new side can be vouched for.
    on_new_side = [each for each in comments if not each.is_old_side]
    unchanged = set()
    for path in {each.path for each in on_new_side}:
        then = await _blob(api, path, review.commit)
        if then and then == await _blob(api, path, head):
            unchanged.add(path)
    return [each for each in on_new_side if each.path in unchanged]


async def _blob(api: RepoApi, path: str, commit: str) -> _Blob | None:
    with suppress(Gone):
        answer = await api.get(f"/contents/{escape_path(path)}", params={"ref": commit})
        found: object = from_answer(answer, _Blob | list[object])  # type: ignore[arg-type]
        return found if isinstance(found, _Blob) else None
    return None
