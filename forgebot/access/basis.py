"""Describes what a piece of work rests on, and decides whether that still holds. No I/O."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from forgebot.forges.model import Account, Place, Remark, RemarkKind, Topic

FRESH_SECONDS = 60
"""How long a check counts for work that goes straight ahead, such as through its checkout."""
SINCE = "Since the request was made, "
"""How the text begins that says why work was dropped."""

_TICKED = re.compile(r"\[[xX]\]")
# GitLab's webhooks rewrite these to absolute addresses, and its API does not.
_IMAGE_ADDRESS = re.compile(r"(!\[[^\[\]]*\])\([^()]*\)")


class Passage(Struct, frozen=True):
    """One text on the forge as it read then. With no digest, it only has to be there."""

    kind: RemarkKind
    id: str
    digest: str = ""


class Basis(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What must still be so for work to start. It is stored, so fields are only ever added."""

    account: Account | None = None
    """A user who must still be allowed."""
    place: Place | None = None
    """An issue or pull request that must still exist. The other fields are about it."""
    passages: tuple[Passage, ...] = ()
    label: str = ""
    assignee: str = ""
    commit: str = ""
    """The commit at which the pull request must still be open."""


class Lapse(Struct, frozen=True):
    """Why a basis no longer holds, as a clause such as "the comment was deleted"."""

    reason: str
    is_withdrawal: bool = True
    """The work was taken back or is moot, so nobody is still waiting for it."""


@dataclass
class Present:
    """What the allow-lists and the forge say now, as far as some bases ask about it."""

    refusals: Mapping[str, str | None] = field(default_factory=dict)
    """Why a user is not allowed, by account id."""
    topics: Mapping[Place, Topic | None] = field(default_factory=dict)
    """Each issue or pull request, or None if it was deleted."""
    comments: Mapping[Place, Sequence[Remark]] = field(default_factory=dict)


def of_remark(place: Place, remark: Remark) -> Basis:
    """Return the basis of a message: its author, and its text with any inline notes."""
    parts = (part for part in _with_notes([remark]) if part.text.strip())
    passages = tuple(Passage(part.kind, part.id, _digest(part.text)) for part in parts)
    return Basis(account=remark.author, place=place.conversation, passages=passages)


def of_account(account: Account) -> tuple[Basis, ...]:
    """Return the basis of work of which only the author is known, as release 0.2.0 stored it."""
    # Forges number their accounts. The operator, a terminal and a rule have other ids.
    return (Basis(account=account),) if account.id.isdecimal() else ()


def rights_only(bases: Iterable[Basis]) -> tuple[Basis, ...]:
    """Keep only the users, for later work that carries on what their words have begun."""
    return tuple({b.account.id: Basis(account=b.account) for b in bases if b.account}.values())


def whatever_the_words(bases: Iterable[Basis]) -> tuple[Basis, ...]:
    """Let the texts be edited from now on, as they have been acted on. They must still be there."""
    return tuple(
        replace(basis, passages=tuple(Passage(part.kind, part.id) for part in basis.passages))
        for basis in bases
    )


def first_lapse(bases: Iterable[Basis], present: Present) -> Lapse | None:
    """Return why work that rests on all of these may not start, or None if it may."""
    return next(filter(None, (_lapse(basis, present) for basis in bases)), None)


def _lapse(basis: Basis, present: Present) -> Lapse | None:
    if basis.place and (lapse := _lapse_on_the_forge(basis, basis.place, present)):
        return lapse
    if basis.account and present.refusals[basis.account.id]:
        return Lapse(f"{basis.account.login} is no longer an allowed user", is_withdrawal=False)
    return None


def _lapse_on_the_forge(basis: Basis, place: Place, present: Present) -> Lapse | None:
    topic = present.topics[place]
    if topic is None:
        return Lapse(f"the {'issue' if place.kind == 'issue' else 'pull request'} was deleted")
    if basis.label and basis.label.casefold() not in map(str.casefold, topic.labels):
        return Lapse("the label that asked for it was removed")
    if basis.assignee and basis.assignee.casefold() not in map(str.casefold, topic.assignees):
        return Lapse("the assignment that asked for it was taken back")
    if basis.commit and not topic.subject.is_open:
        return Lapse("the pull request is no longer open")
    if basis.commit and topic.subject.head and topic.subject.head.commit != basis.commit:
        return Lapse("the pull request has a newer commit")
    remarks = _with_notes([topic.body, *present.comments.get(place, ())])
    found = [_texts_of(passage, remarks) for passage in basis.passages]
    if found and not any(found):
        return Lapse("the comment was deleted")
    for passage, texts in zip(basis.passages, found, strict=True):
        if passage.digest and passage.digest not in map(_digest, texts):
            return Lapse("the text was edited", is_withdrawal=False)
    return None


def _texts_of(passage: Passage, remarks: Sequence[Remark]) -> list[str]:
    """Find what a passage says now. An id may stand for both a review and one of its notes."""
    if passage.kind == "body":
        return [remark.text for remark in remarks if remark.kind == "body"]
    comments = [remark for remark in remarks if remark.kind != "body"]
    if passage.kind == "review" and not passage.id:
        return [remark.text for remark in comments if remark.kind == "review"]
    return [remark.text for remark in comments if remark.id == passage.id]


def _with_notes(remarks: Iterable[Remark]) -> list[Remark]:
    return [part for remark in remarks for part in (remark, *remark.notes)]


def _digest(text: str) -> str:
    """Fingerprint a text's words. Spacing, ticks and the addresses of images do not count."""
    words = " ".join(_TICKED.sub("[ ]", _IMAGE_ADDRESS.sub(r"\1", text)).split())
    return hashlib.sha256(words.encode(errors="replace")).hexdigest()[:32]
