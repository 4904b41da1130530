"""Posts reviews with inline comments, and resolves their discussions."""

import re
from collections.abc import Sequence

from msgspec import Struct

from forgebot.errors import skip_on_status
from forgebot.forges import review_text
from forgebot.forges.github.client import GitHubClient, repo_path
from forgebot.forges.github.shapes import Repository
from forgebot.forges.github.threads import discussions, inline_comments, pull_path
from forgebot.forges.linked import every, one
from forgebot.forges.model import Account, Place, Subject
from forgebot.forges.review_text import LineComment, NewReview
from forgebot.forges.reviews import PostedComment, ReviewedForge, Reviews

_RESOLVE = """mutation($id: ID!) {
  done: resolveReviewThread(input: {threadId: $id}) { clientMutationId }
}"""
_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class _File(Struct):
    """One changed file. GitHub leaves out the hunks of a large one, and takes no comment there."""

    filename: str
    patch: str | None = None

    def holds(self, comment: LineComment) -> bool:
        """Say whether all of a comment's lines are in one hunk of this file."""
        first, last = comment.span
        hunks = _HUNK.findall(self.patch or "") if self.filename == comment.path else []
        sides = (hunk[:2] if comment.is_old_side else hunk[2:] for hunk in hunks)
        return any(int(at) <= first and last < int(at) + int(size or 1) for at, size in sides)


class GitHubReviews(Reviews):
    """The `Reviews` interface on GitHub."""

    def __init__(self, forge: ReviewedForge, client: GitHubClient) -> None:
        super().__init__(forge)
        self._client = client

    async def submit(
        self, subject: Subject, review: NewReview, comments: Sequence[LineComment], bot: Account
    ) -> None:
        path = pull_path(subject.place)

        async def send(placed: Sequence[LineComment], **commit: str) -> None:
            body = {
                "event": "COMMENT",
                "body": self.summary(review, [each for each in comments if each not in placed]),
                "comments": [self._comment(review, each) for each in placed],
            }
            await self._client.request("POST", f"{path}/reviews", json=body | commit)

        # One bad line makes GitHub refuse the whole review, without saying which it is.
        with skip_on_status(422):
            return await send(comments, commit_id=review.commit)
        files = await every(self._client, f"{path}/files", _File)
        fitting = [each for each in comments if any(file.holds(each) for file in files)]
        with skip_on_status(422):
            return await send(fitting, commit_id=review.commit)
        # A force push may have taken the commit out of the pull request.
        return await send([])

    def _comment(self, review: NewReview, comment: LineComment) -> dict[str, object]:
        (first, last), side = comment.span, "LEFT" if comment.is_old_side else "RIGHT"
        limit = self.forge.max_comment_characters
        text = review_text.inline(review, comment, limit, block="suggestion", shows_range=True)
        start = {"start_line": first, "start_side": side} if first != last else {}
        return {"path": comment.path, "line": last, "side": side, "body": text, **start}

    async def resolve(self, place: Place, comment: PostedComment) -> bool:
        client = self._client
        listed = await inline_comments(client, place)
        node = next((each.node_id for each in listed if str(each.id) == comment.id), "")
        repo = (await one(client, repo_path(place.repo_id), Repository)).as_repo()
        if not (found := (await discussions(client, repo, place.number)).get(node)):
            return False
        return bool((await client.graphql(place.repo_id, _RESOLVE, id=found.node_id)).get("done"))

    async def clear_request(self, place: Place, bot: Account) -> None:
        # A review clears it too. Nobody can ask an App, which GitHub refuses to look up.
        with skip_on_status(422):
            path = f"{pull_path(place)}/requested_reviewers"
            await self._client.request("DELETE", path, json={"reviewers": [bot.login]})
