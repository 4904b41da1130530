"""Reading the texts of an issue or pull request, and whether they were edited."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.github import messages
from forgebot.forges.github.client import GitHubClient, repo_path
from forgebot.forges.github.messages import Message
from forgebot.forges.github.shapes import Comment, InlineComment, Issue, Review, Text
from forgebot.forges.linked import every, one
from forgebot.forges.model import Place, Repo

# REST has no time of change for a review, and moves the others' for more than an edit.
_EDITS = "query($ids: [ID!]!) { nodes(ids: $ids) { id ... on Comment { lastEditedAt } } }"
_DISCUSSIONS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { id isResolved comments(first: 1) { nodes { id } } }
} } } }"""
NODES_AT_ONCE = 100
MOST_DISCUSSION_PAGES = 20


class Discussion(Struct, frozen=True):
    """An inline discussion, which only GraphQL shows."""

    node_id: str
    is_resolved: bool


def issue_path(place: Place) -> str:
    return f"{repo_path(place.repo_id)}/issues/{place.number}"


def pull_path(place: Place) -> str:
    return f"{repo_path(place.repo_id)}/pulls/{place.number}"


async def inline_comments(
    client: GitHubClient, place: Place, **options: Any
) -> list[InlineComment]:
    # Those of one review can be listed alone, but then they lack their lines.
    return await every(client, f"{pull_path(place)}/comments", InlineComment, **options)


async def conversation(client: GitHubClient, place: Place, **options: Any) -> list[Message]:
    """Read the comments that belong to no review."""
    comments = await every(client, f"{issue_path(place)}/comments", Comment, **options)
    return [messages.of_comment(comment) for comment in comments]


async def reviews(
    client: GitHubClient, place: Place, repo: Repo | None = None, **options: Any
) -> list[Message]:
    """Read the reviews with their inline comments. With `repo`, also ask which are resolved."""
    # In this order, a review that is submitted meanwhile is either whole or not there.
    listed = await every(client, f"{pull_path(place)}/reviews", Review, **options)
    comments = await inline_comments(client, place, **options) if listed else []
    if repo and comments:
        begun = await discussions(client, repo, place.number)
        first_nodes = {node for node, discussion in begun.items() if discussion.is_resolved}
        resolved = {each.id for each in comments if each.node_id in first_nodes}
        for each in comments:
            each.is_resolved = (each.in_reply_to_id or each.id) in resolved
    return messages.of_reviews(listed, comments)


async def discussions(client: GitHubClient, repo: Repo, number: int) -> dict[str, Discussion]:
    """Return the discussions by the node id of their first comments, as far as GitHub says."""
    owner, _, name = repo.name.partition("/")
    found, after = dict[str, Discussion](), None
    for _page in range(MOST_DISCUSSION_PAGES):
        try:
            data = await client.graphql(
                repo.id, _DISCUSSIONS, owner=owner, name=name, number=number, after=after
            )
        except ForgeUnavailable:
            raise
        except ForgeError:
            break
        page = ((data.get("repository") or {}).get("pullRequest") or {}).get("reviewThreads")
        if not page:
            break
        for node in filter(None, page["nodes"] or ()):
            for first in filter(None, node["comments"]["nodes"] or ()):
                found[first["id"]] = Discussion(node["id"], node["isResolved"])
        if not page["pageInfo"]["hasNextPage"]:
            break
        after = page["pageInfo"]["endCursor"]
    return found


async def whole(client: GitHubClient, place: Place, **options: Any) -> list[Message]:
    """Read a thread's body, and then its comments and reviews, oldest first."""
    issue = await one(client, issue_path(place), Issue, **options)
    rest = await conversation(client, place, **options)
    rest += await reviews(client, place, **options) if issue.is_pull else []
    rest.sort(key=lambda message: message.remark.created_at)
    return [messages.of_body(place.repo_id, issue), *rest]


async def last_edits(
    client: GitHubClient, repo_id: str, texts: Iterable[Text]
) -> Mapping[str, float]:
    """Return each text's time of last edit by node id, with 0 for never.

    A text about which GitHub will not say is left out.
    """
    ids, found = [text.node_id for text in texts], {}
    for start in range(0, len(ids), NODES_AT_ONCE):
        try:
            data = await client.graphql(repo_id, _EDITS, ids=ids[start : start + NODES_AT_ONCE])
        except ForgeUnavailable:
            raise
        except ForgeError:
            break
        for node in filter(None, data.get("nodes") or ()):
            at = node.get("lastEditedAt")
            found[node["id"]] = datetime.fromisoformat(at).timestamp() if at else 0.0
    return found
