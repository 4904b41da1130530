"""Keeps a stranger's issue in every prompt as it read when an allowed user assigned it."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace
from sqlmodel import Session

from forgebot.context.compose import Marks, digest
from forgebot.context.snapshot import Snapshot
from forgebot.forges.model import Place, Wording
from forgebot.intake import triggers
from forgebot.store.tables import MessageRow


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


def as_assigned(snapshot: Snapshot, assignment: Assignment | None) -> Snapshot:
    """Undo the edits that were made to a stranger's title and text after the assignment."""
    if not (assignment and assignment.by_stranger and (topic := snapshot.topic)):
        return snapshot
    subject = replace(topic.subject, title=assignment.wording.title)
    body = replace(topic.body, text=assignment.wording.text)
    return dataclasses.replace(snapshot, topic=replace(topic, subject=subject, body=body))
