"""Opens and edits pull requests, and asks for reviews."""

import re
from collections.abc import Awaitable, Callable

from forgebot.errors import ForgeError, skip_on_status
from forgebot.forges.gitea.api import RepoApi, pages
from forgebot.forges.gitea.payloads import Pull
from forgebot.forges.model import Account, Place
from forgebot.forges.pulls import Description, DraftPrefix, Pulls

DRAFT = DraftPrefix("WIP: ", re.compile(r"^(?:(?:WIP:|\[WIP\])\s*)+", re.IGNORECASE))


class _Pull(Pull, kw_only=True):
    """A pull request with the flag that newer servers work out from its title."""

    draft: bool = False

    def description(self, repo_id: str) -> Description:
        is_draft = self.draft or bool(DRAFT.recognised.match(self.title))
        return Description(subject=self.subject(repo_id), text=self.body or "", is_draft=is_draft)


class GiteaPulls(Pulls):
    """The `Pulls` interface on Forgejo and Gitea."""

    def __init__(self, open: Callable[[str], Awaitable[RepoApi]]) -> None:
        self._open = open

    async def open(
        self, repo_id: str, head: str, base: str, title: str, text: str, *, draft: bool = False
    ) -> tuple[Description, bool]:
        api, title = await self._open(repo_id), DRAFT.title(title, draft or None)
        wanted = {"head": head, "base": base, "title": title, "body": text}
        try:
            return (await api.post("/pulls", _Pull, json=wanted)).description(repo_id), True
        except ForgeError as error:
            if error.status != 409:
                raise
            # `/pulls/{base}/{head}` may give a closed one.
            for pull in await pages(api.get, "/pulls", _Pull, {"state": "open"}):
                if (str(pull.head.repo_id), pull.head.ref, pull.base.ref) == (repo_id, head, base):
                    return pull.description(repo_id), False
            raise

    async def read(self, place: Place) -> Description:
        api = await self._open(place.repo_id)
        return (await api.one(f"/pulls/{place.number}", _Pull)).description(place.repo_id)

    async def edit(
        self, pull: Description, *, title: str | None, text: str | None, draft: bool | None
    ) -> None:
        place = pull.subject.place
        change = {} if text is None else {"body": text}
        if title or draft is not None:
            title = title or pull.subject.title
            change["title"] = DRAFT.title(title, draft, was_draft=pull.is_draft)
        api = await self._open(place.repo_id)
        await api.request("PATCH", f"/pulls/{place.number}", json=change)

    async def request_review(self, place: Place, reviewer: Account) -> None:
        api, path = await self._open(place.repo_id), f"/pulls/{place.number}/requested_reviewers"
        who = {"reviewers": [reviewer.login]}
        # A request outlives a review with inline comments, and a second one then does nothing.
        with skip_on_status(403, 422):
            await api.request("DELETE", path, json=who)
        await api.request("POST", path, json=who)
