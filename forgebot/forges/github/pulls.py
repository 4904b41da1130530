"""Opens and edits pull requests, and asks for reviews."""

from forgebot.errors import ForgeError
from forgebot.forges.github.client import GitHubClient, repo_path
from forgebot.forges.github.shapes import Issue, Repository
from forgebot.forges.github.threads import pull_path
from forgebot.forges.linked import every, one
from forgebot.forges.model import Account, Place
from forgebot.forges.pulls import Description, Pulls
from forgebot.forges.shapes import from_answer

# REST sets `draft` only when it opens a pull request.
_SET_DRAFT = "mutation($id: ID!) { done: %s(input: {pullRequestId: $id}) { clientMutationId } }"


class _Pull(Issue, kw_only=True):
    """A pull request, and whether it is a draft."""

    draft: bool = False

    def description(self, repo_id: str) -> Description:
        subject = self.as_subject(repo_id)
        return Description(subject=subject, text=self.body or "", is_draft=self.draft)


class GitHubPulls(Pulls):
    """The `Pulls` interface on GitHub."""

    def __init__(self, client: GitHubClient) -> None:
        self._client = client

    async def open(
        self, repo_id: str, head: str, base: str, title: str, text: str, *, draft: bool = False
    ) -> tuple[Description, bool]:
        client, path = self._client, f"{repo_path(repo_id)}/pulls"
        wanted = {"head": head, "base": base, "title": title, "body": text, "draft": draft}
        response = await client.send("POST", path, json=wanted)
        if response.status_code == 422:
            repo = await one(client, repo_path(repo_id), Repository)
            query = {"head": f"{repo.full_name.partition('/')[0]}:{head}", "base": base}
            for pull in await every(client, path, _Pull, query):
                if pull.head and pull.head.repo and str(pull.head.repo.id) == repo_id:
                    return pull.description(repo_id), False
        return from_answer(client.checked(response), _Pull).description(repo_id), True

    async def read(self, place: Place) -> Description:
        return (await one(self._client, pull_path(place), _Pull)).description(place.repo_id)

    async def edit(
        self, pull: Description, *, title: str | None, text: str | None, draft: bool | None
    ) -> None:
        client, place = self._client, pull.subject.place
        fields = {"title": title, "body": text}
        if change := {name: value for name, value in fields.items() if value is not None}:
            await client.request("PATCH", pull_path(place), json=change)
        if draft is not None and draft != pull.is_draft:
            node = await one(client, pull_path(place), _Pull)
            mutation = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
            data = await client.graphql(place.repo_id, _SET_DRAFT % mutation, id=node.node_id)
            if not data.get("done"):
                raise ForgeError(f"GitHub refuses to mark it as {'a draft' if draft else 'ready'}")

    async def request_review(self, place: Place, reviewer: Account) -> None:
        path = f"{pull_path(place)}/requested_reviewers"
        await self._client.request("POST", path, json={"reviewers": [reviewer.login]})
