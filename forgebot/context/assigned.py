"""Keeps a stranger's issue as it read, for the agent, when an allowed user assigned it."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace
from sqlmodel import Session

from forgebot.context.compose import Marks, digest
from forgebot.context.snapshot import Snapshot
from forgebot.forges.model import Place, Topic, Wording
from forgebot.intake import triggers
from forgebot.store.tables import MessageRow

_PAGE = re.compile(r"/(?:(?P<issue>issues|work_items)|pulls?|merge_requests)/(?P<number>\d{1,9})$")


@dataclass(frozen=True)
class Assignment:
    """The latest assignment of an issue or pull request to the bot."""

    wording: Wording
    by_stranger: bool
    key: str
    """Also that of the message which it became."""


def latest(db: Session, forge: str, place: Place) -> Assignment | None:
    for row in reversed(triggers.rows_at(db, forge, place)):
        if row.act == "assigned" and (wording := triggers.event_of(row).wording):
            return Assignment(wording, row.by_stranger, row.key)
    return None


def quoted(assignments: Iterable[Assignment | None], messages: Iterable[MessageRow]) -> Marks:
    """Mark the texts that these messages hold because they were assigned, to show them once."""
    texts = {each.key: each.wording.text for each in assignments if each}
    return {row.url: digest(texts[row.key]) for row in messages if row.key in texts}


def pinned(db: Session, forge: str, places: Iterable[Place]) -> dict[Place, Wording]:
    """Return how those of these places that are a stranger's read when they were assigned."""
    found = {place: latest(db, forge, place) for place in places}
    return {place: each.wording for place, each in found.items() if each and each.by_stranger}


def reworded(topic: Topic, wording: Wording) -> Topic:
    subject = replace(topic.subject, title=wording.title)
    return replace(topic, subject=subject, body=replace(topic.body, text=wording.text))


def reworded_item(item: dict[str, Any], wordings: Mapping[Place, Wording]) -> dict[str, Any]:
    """Undo the edits in an object of the forge's API, if it is one of these places."""
    found = _PAGE.search(str(item.get("html_url") or item.get("web_url")))
    if not (found and "title" in item):
        return item
    for place, wording in wordings.items():
        if (place.kind == "issue", place.number) == (bool(found["issue"]), int(found["number"])):
            texts = {"title": wording.title, "body": wording.text, "description": wording.text}
            return {key: texts.get(key, value) for key, value in item.items()}
    return item


def as_assigned(snapshot: Snapshot, assignment: Assignment | None) -> Snapshot:
    """Undo the edits that were made to a stranger's title and text after the assignment."""
    if not (assignment and assignment.by_stranger and snapshot.topic):
        return snapshot
    return dataclasses.replace(snapshot, topic=reworded(snapshot.topic, assignment.wording))
