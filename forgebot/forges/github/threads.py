"""Reading the texts of an issue or pull request, and whether they were edited."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.github import messages
from forgebot.forges.github.client import GitHubClient, repo_path
from forgebot.forges.github.messages import Message
from forgebot.forges.github.shapes import Comment, InlineComment, Issue, Review, Text
from forgebot.forges.linked import every, one
from forgebot.forges.model import Place

# REST has no time of change for a review, and moves the others' for more than an edit.
_EDITS = "query($ids: [ID!]!) { nodes(ids: $ids) { id ... on Comment { lastEditedAt } } }"
NODES_AT_ONCE = 100


def issue_path(place: Place) -> str:
    return f"{repo_path(place.repo_id)}/issues/{place.number}"


def pull_path(place: Place) -> str:
    return f"{repo_path(place.repo_id)}/pulls/{place.number}"


async def inline_comments(
    client: GitHubClient, place: Place, **options: Any
) -> list[InlineComment]:
    # Those of one review can be listed alone, but then they lack their lines.
    return await every(client, f"{pull_path(place)}/comments", InlineComment, **options)


async def reviews(client: GitHubClient, place: Place, **options: Any) -> list[Message]:
    # In this order, a review that is submitted meanwhile is either whole or not there.
    listed = await every(client, f"{pull_path(place)}/reviews", Review, **options)
    comments = await inline_comments(client, place, **options) if listed else []
    return messages.of_reviews(listed, comments)


async def whole(client: GitHubClient, place: Place, **options: Any) -> list[Message]:
    """Read a thread's body, and then its comments and reviews, oldest first."""
    issue = await one(client, issue_path(place), Issue, **options)
    comments = await every(client, f"{issue_path(place)}/comments", Comment, **options)
    rest = [messages.of_comment(comment) for comment in comments]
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
