"""Finds out which of the bot's comments stood in a thread when a reply was written.

Only the forge knows. A reply may reach us hours late, and a comment may stand there before we
have learnt that it was posted.
"""

from collections.abc import Mapping, Sequence

from sqlmodel import Session

from forgebot.errors import GONE, skip_on_status
from forgebot.forges.model import Account, Place, Remark, Written
from forgebot.gateway import Gateway
from forgebot.model.inputs import Position
from forgebot.runs import inbox
from forgebot.runs.posting import marker


class PostWatcher:
    """A hook for plugins that must know whether a message was written after their comments."""

    def watched_posts(self, db: Session, thread_id: str) -> Mapping[str, Place]:
        """Name those comments by their keys, each with its place. `Message.position` tells."""
        return {}


def watched(gateway: Gateway, db: Session, forge: str, event: Written) -> dict[str, Place]:
    """Name the comments that plugins watch in an event's thread. Most threads have none."""
    alias = inbox.alias_of(db, forge, event.subject.place)
    return {
        key: place.conversation
        for watcher in gateway.plugins_of(PostWatcher)
        if alias
        for key, place in watcher.watched_posts(db, alias.thread_id).items()
    }


async def locate(
    gateway: Gateway, forge: str, event: Written, bot: Account, posts: Mapping[str, Place]
) -> Position:
    """Ask the forge where a remark stands among the watched `posts`."""
    here = event.subject.place.conversation
    listings: dict[Place, Sequence[Remark]] = {}
    for place in dict.fromkeys(posts.values()):
        with skip_on_status(*GONE):
            listings[place] = await gateway.forges[forge].remarks(place)
    return _position(event.remark, here, posts, listings, bot)


def _position(
    reply: Remark,
    here: Place,
    posts: Mapping[str, Place],
    listings: Mapping[Place, Sequence[Remark]],
    bot: Account,
) -> Position:
    listed = listings.get(here, ())
    order = {(each.kind, each.id): index for index, each in enumerate(listed)}

    def is_before(first: Remark, second: Remark) -> bool:
        if first.kind == second.kind == "comment":  # Every forge numbers these in order.
            return int(first.id) < int(second.id)
        if first.created_at != second.created_at:
            return first.created_at < second.created_at
        return order.get((first.kind, first.id), -1) < order.get((second.kind, second.id), 0)

    found = {
        key: remark
        for key, place in posts.items()
        for remark in listings.get(place, ())
        if remark.author.id == bot.id
        and any(part.text.rstrip().endswith(marker(key)) for part in (remark, *remark.notes))
    }
    own = [each for each in listed if each.author.id == reply.author.id and each.kind != "body"]
    previous = next((each for each in reversed(own) if is_before(each, reply)), None)
    return Position(
        written_at=reply.created_at,
        after={key: post.created_at for key, post in found.items() if is_before(post, reply)},
        previous_at=previous.created_at if previous else None,
        previous_after=tuple(key for key in found if previous and is_before(found[key], previous)),
    )
