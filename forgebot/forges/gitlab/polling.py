"""Finding by polling what webhooks would have told.

Notes can be listed only thread by thread, so two listings say which threads to read.
"""

from datetime import UTC, datetime

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.gitlab import messages
from forgebot.forges.gitlab.shapes import PLURALS, Discussion, Issuable, path_of
from forgebot.forges.http import ForgeClient, server_time
from forgebot.forges.linked import changed, every, skip_if_missing
from forgebot.forges.model import Cursor, Edit, Event, Place, Repo, StateChanged

# Listings come from replicas, which may lag.
OVERLAP_SECONDS = 30
# A note leaves its thread's time of change alone if that moved within the last minute.
UNTOUCHED_SECONDS = 60


async def poll(client: ForgeClient, repo: Repo, cursor: Cursor) -> tuple[list[Event], Cursor]:
    floor = int(cursor.floor)
    start = max(int(cursor.since) - OVERLAP_SECONDS, floor)
    items, now = await _changed_threads(client, repo, start - UNTOUCHED_SECONDS)
    written = []
    for item in items:
        with skip_if_missing():
            notes = await discussions(client, item.place)
            for each in (
                messages.of_body(item, notes),
                *messages.of_notes(item.web_url, notes),
            ):
                is_news = max(each.last_at, each.changed_at or 0) >= start
                # The overlap brings a review that may still grow into the next poll.
                if is_news and each.remark.created_at >= floor and not each.may_grow(now):
                    edit = Edit() if each.changed_at else None
                    written.append(each.as_written(repo, item, edit))
    written.sort(key=lambda event: event.remark.created_at)
    # A thread does not show that it was reopened, so every change may be that.
    moved = [item for item in items if item.updated_at.timestamp() >= start]
    states = [StateChanged(repo=repo, subject=item.as_subject()) for item in moved]
    return [*written, *states], Cursor(floor=cursor.floor, since=now)


async def _changed_threads(
    client: ForgeClient, repo: Repo, start: float
) -> tuple[list[Issuable], float]:
    after = f"{datetime.fromtimestamp(start, UTC):%Y-%m-%dT%H:%M:%SZ}"
    query = {"updated_after": after, "order_by": "updated_at", "sort": "desc", "scope": "all"}
    items, times, refusals = [], [], []
    for plural in PLURALS.values():
        try:
            rows, first = await changed(
                client, f"/projects/{repo.id}/{plural}", Issuable, query, start
            )
        except ForgeError as error:
            # A project may have either of the two switched off.
            refusals.append(error)
            if error.status != 403 or isinstance(error, ForgeUnavailable) or len(refusals) > 1:
                raise
        else:
            items += rows
            times.append(server_time(first))
    return items, times[0]


async def discussions(client: ForgeClient, place: Place) -> list[Discussion]:
    """Read all of a thread's notes by discussion, which the plain list of notes does not show."""
    return await every(client, f"{path_of(place)}/discussions", Discussion)
