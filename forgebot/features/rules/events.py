"""Defines an event, whatever its source, and builds one from outside text. No I/O."""

import hashlib
import re
from collections.abc import Collection
from typing import Any

import msgspec
from msgspec import Struct

from forgebot.errors import ForgebotError
from forgebot.forges.model import RepoEvent
from forgebot.intake.cleaning import clean

LARGEST_EVENT = 256 * 1024
DEEPEST_DATA = 32
LONGEST = {"id": 500, "type": 200, "subject": 500}
LONGEST_FORGE_TEXT = 100_000
MOST_LINES = 1000
PLAIN_LINE = "output"
CONTROL = re.compile("[\0-\x1f\x7f]")


class BadEvent(ForgebotError):
    """The text is not a valid event. The message says why."""


class Event(Struct, frozen=True, kw_only=True):
    """Something that happened, which rules may act on. It is stored, so fields are only added."""

    source: str
    """Where it came from. Empty for an event of `forgebot emit` that names no source."""
    id: str
    type: str
    subject: str = ""
    data: Any = None
    more: dict[str, Any] = {}
    """Any other keys that its sender wrote."""
    depth: int = 0
    """How many events led up to it."""
    printed: bool = False
    """True if a rule's command printed it. Its source is then that rule."""
    happened: RepoEvent | None = None

    def as_json(self) -> str:
        """Write the event as a run or a command is given it."""
        shown = {"source": self.source, "id": self.id, "type": self.type, "subject": self.subject}
        extra = {key: value for key, value in self.more.items() if key not in shown}
        return msgspec.json.encode({**shown, "data": self.data, **extra}).decode()


def parse(text: bytes | str) -> Any:
    try:
        return msgspec.json.decode(text.decode("utf-8-sig") if isinstance(text, bytes) else text)
    except (ValueError, RecursionError) as error:
        raise BadEvent(f"expected JSON in UTF-8 ({error})") from None


def from_json(given: Any, source: str) -> Event:
    """Check a decoded JSON object and make an event of it, or raise `BadEvent`."""
    if not isinstance(given, dict):
        raise BadEvent('expected an object: {"id", "type", "subject", "data"}')
    if _is_deeper(given, DEEPEST_DATA + 1):
        raise BadEvent(f"data is nested more than {DEEPEST_DATA} deep")
    words = {field: _word(field, given.get(field)) for field in LONGEST}
    for field in ("id", "type"):
        if not words[field]:
            raise BadEvent(f"{field} is missing")
    more = {key: value for key, value in given.items() if key not in (*LONGEST, "data")}
    data = given.get("data")
    name, kind, subject = words["id"], words["type"], words["subject"]
    return Event(source=source, id=name, type=kind, subject=subject, data=data, more=more)


def _word(field: str, value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float | None):
        raise BadEvent(f"{field} must be text or a number")
    text = "" if value is None else str(value).strip()
    if len(text) > LONGEST[field] or CONTROL.search(text):
        raise BadEvent(f"{field} takes one line of up to {LONGEST[field]} characters")
    return text


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(each, levels - 1) for each in inner)


def from_forge(forge: str, happened: RepoEvent) -> Event:
    """Describe a forge's event without its data, which is enough to match it and record it."""
    subject = happened.subject
    ref = f"{forge}:{happened.repo.name}#{subject.place.number}"
    return Event(
        source=forge,
        id=happened.key,
        type=happened.type,
        subject=ref if subject.place.exists else f"checks of {subject.title}",
        happened=msgspec.structs.replace(happened, text="", wording=None),
    )


def with_data(event: Event, happened: RepoEvent) -> Event:
    """Add what a run is told about a forge's event. This parses Markdown, so use a thread."""
    subject, check = happened.subject, happened.check
    place = subject.place
    data = {
        "repo": happened.repo.name,
        "number": place.number,
        "title": " ".join(clean(subject.title).split()) if place.exists else "",
        "url": subject.url,
        "actor": happened.actor and happened.actor.login,
        "text": clean(happened.text[:LONGEST_FORGE_TEXT]),
        "label": happened.label,
        "assignee": happened.assignee,
        "merged": happened.merged,
        "commit": happened.commit,
        "check": check and {"name": check.name, "summary": check.summary, "url": check.url},
    }
    given = {key: value for key, value in data.items() if value}
    return msgspec.structs.replace(event, data=given)


class Printed(Struct):
    """The events in a command's output, and what was wrong with its other lines."""

    events: list[Event] = []
    digests: list[str] = []
    """The digests of the lines that have no id, to compare the next output with."""
    complaints: list[str] = []


def from_output(output: str, source: str, before: Collection[str], run: str) -> Printed:
    """Read one event from each line of a command's output.

    A line without an id counts only if its digest is not among those `before`: it tells of a
    change.
    """
    found = Printed()
    lines = output.removeprefix("\ufeff").split("\n")
    numbered = [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]
    if len(numbered) > MOST_LINES:
        found.complaints.append(f"{len(numbered):,} lines; only the first {MOST_LINES:,} count")
    for number, line in numbered[:MOST_LINES]:
        try:
            if len(line.encode()) > LARGEST_EVENT:
                raise BadEvent(f"longer than {LARGEST_EVENT:,} bytes")
            given = parse(line) if line[0] == "{" else {"data": line}
            digest = hashlib.sha256(line.encode()).hexdigest()[:16]
            has_id = given.get("id") not in (None, "")
            filled = {"type": PLAIN_LINE} | given | ({} if has_id else {"id": f"{run}-{digest}"})
            event = from_json(filled, source)
        except BadEvent as error:
            found.complaints.append(f"line {number}: {error}")
            continue
        found.digests += [] if has_id else [digest]
        found.events += [event] if has_id or digest not in before else []
    return found
