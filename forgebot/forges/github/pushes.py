"""Finds the pushes to a pull request in its branch's activity, since its own events lack them."""

from datetime import datetime

from msgspec import Struct

from forgebot.errors import skip_on_status
from forgebot.forges.github.client import repo_path
from forgebot.forges.github.shapes import Issue, User, account
from forgebot.forges.github.threads import pull_path
from forgebot.forges.http import ForgeClient
from forgebot.forges.linked import one
from forgebot.forges.model import Place
from forgebot.forges.watcher import HistoryEntry


class _Activity(Struct):
    """One change to a branch."""

    id: int
    activity_type: str
    timestamp: datetime
    actor: User | None = None


async def history(client: ForgeClient, place: Place) -> list[HistoryEntry]:
    """List the latest pushes since the pull request was opened."""
    pull = await one(client, pull_path(place), Issue)
    if not (pull.head and pull.head.repo):
        return []
    path, query = f"{repo_path(str(pull.head.repo.id))}/activity", {"ref": pull.head.ref}
    # The bot may not be able to see a private fork.
    with skip_on_status(403, 404):
        found = await one(client, path, list[_Activity], params=query, about=pull_path(place))
        return [
            HistoryEntry(
                id=f"{place.repo_id}:{place.number}:{each.id}",
                act="pushed",
                actor=account(each.actor),
                at=each.timestamp.timestamp(),
            )
            for each in found
            if each.activity_type in ("push", "force_push") and each.timestamp > pull.created_at
        ]
    return []
