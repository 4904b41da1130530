"""Opens and edits merge requests, and asks for reviews."""

import re

from msgspec import Struct

from forgebot.errors import ForgeError
from forgebot.forges.gitlab.quick_actions import defuse
from forgebot.forges.gitlab.shapes import Issuable, Project, path_of
from forgebot.forges.http import ForgeClient
from forgebot.forges.linked import every, one
from forgebot.forges.model import Account, Place
from forgebot.forges.pulls import Description, DraftPrefix, Pulls
from forgebot.forges.shapes import Row, from_answer

_DRAFT = DraftPrefix("Draft: ", re.compile(r"^(?:(?:draft:|\[draft\]|\(draft\))\s*)+", re.I))
# REST can only set the list of reviewers, which tells nobody who is on it already.
_ASK_AGAIN = """mutation($path: ID!, $iid: String!, $user: UserID!) {
  done: mergeRequestReviewerRereview(input: {projectPath: $path, iid: $iid, userId: $user}) {
    errors
} }"""


class _Request(Issuable, kw_only=True):
    """A merge request with its reviewers, and whether it is a draft."""

    draft: bool = False
    reviewers: list[Row] | None = None

    def as_description(self) -> Description:
        text = self.description or ""
        return Description(subject=self.as_subject(), text=text, is_draft=self.draft)


class _Outcome(Struct):
    """What a GraphQL mutation has to complain of."""

    errors: list[str]


class _Answer(Struct):
    """GraphQL's answer, which has no data if the whole request is refused."""

    data: dict[str, _Outcome | None] | None = None


class GitLabPulls(Pulls):
    """The `Pulls` interface on GitLab."""

    sign = "!"

    def __init__(self, client: ForgeClient) -> None:
        self._client = client

    async def open(
        self, repo_id: str, head: str, base: str, title: str, text: str, *, draft: bool = False
    ) -> tuple[Description, bool]:
        client, path = self._client, f"/projects/{repo_id}/merge_requests"
        branches = {"source_branch": head, "target_branch": base}
        wanted = {"title": _DRAFT.title(title, draft or None), "description": defuse(text)}
        response = await client.send("POST", path, json=branches | wanted)
        if response.status_code == 409:
            for item in await every(client, path, _Request, {**branches, "state": "opened"}):
                if str(item.source_project_id) == repo_id:
                    return item.as_description(), False
        return from_answer(client.checked(response), _Request).as_description(), True

    async def read(self, place: Place) -> Description:
        return (await one(self._client, path_of(place), _Request)).as_description()

    async def edit(
        self, pull: Description, *, title: str | None, text: str | None, draft: bool | None
    ) -> None:
        change = {} if text is None else {"description": defuse(text)}
        if title or draft is not None:
            title = title or pull.subject.title
            change["title"] = _DRAFT.title(title, draft, was_draft=pull.is_draft)
        await self._client.request("PUT", path_of(pull.subject.place), json=change)

    async def request_review(self, place: Place, reviewer: Account) -> None:
        client, path = self._client, path_of(place)
        present = [each.id for each in (await one(client, path, _Request)).reviewers or ()]
        if int(reviewer.id) in present:
            await self._ask_again(place, reviewer)
            return
        # The free tier keeps only the first, so a reviewer whom a person chose is not displaced.
        change = {"reviewer_ids": [*present, int(reviewer.id)]}
        changed = from_answer(await client.request("PUT", path, json=change), _Request)
        if all(str(each.id) != reviewer.id for each in changed.reviewers or ()):
            raise ForgeError("GitLab did not take the reviewer")

    async def _ask_again(self, place: Place, reviewer: Account) -> None:
        client = self._client
        project = await one(client, f"/projects/{int(place.repo_id)}", Project)
        variables = {
            "path": project.as_repo().name,
            "iid": str(place.number),
            "user": f"gid://gitlab/User/{reviewer.id}",
        }
        response = await client.request(
            "POST",
            "/graphql",
            root=client.api_url.removesuffix("/v4"),
            json={"query": _ASK_AGAIN, "variables": variables},
        )
        outcome = (from_answer(response, _Answer).data or {}).get("done")
        if outcome is None or outcome.errors:
            reasons = "; ".join(outcome.errors) if outcome else "it gives no reason"
            raise ForgeError(f"GitLab refuses to ask for another review: {reasons}")
