"""Stores an event with a job for each rule that takes it, once."""

import hashlib
import re
from collections.abc import Sequence

import msgspec
import structlog
from sqlmodel import Session, col, func, select

from forgebot.config.rules import Rule
from forgebot.config.settings import Settings
from forgebot.errors import ForgebotError
from forgebot.features.rules import matching
from forgebot.features.rules.events import Event
from forgebot.features.rules.tables import EventRow, JobRow
from forgebot.runs.inbox import NO_REPOSITORY
from forgebot.store.database import Transaction

log = structlog.get_logger()

DISPATCH = "rules:"
MOST_WAITING = 10_000
"""How many jobs may wait for one rule."""


class Backlog(ForgebotError):
    """Too many jobs wait for a rule. Nothing of the event was kept, so its sender must retry."""


def accept(
    settings: Settings,
    tx: Transaction,
    event: Event,
    rules: Sequence[Rule],
    now: float,
    *,
    note: str = "",
    by_stranger: bool = False,
    forced: bool = False,
) -> bool:
    """Store an event and queue a job for each of `rules`. Returns False if it was seen before."""
    if tx.get(EventRow, key := f"{event.source}/{event.id}"):
        return False
    # A forge sends nothing twice, so its events are never turned away.
    for rule in () if event.happened else rules:
        if waiting(tx, rule.name) >= MOST_WAITING:
            raise Backlog(f"{MOST_WAITING:,} events already wait for the rule {rule.name}")
    names = [rule.name for rule in rules]
    note = note or ("" if rules else "no rule takes it")
    received = EventRow(
        key=key,
        at=now,
        source=event.source,
        type=event.type,
        subject=event.subject,
        rules=msgspec.json.encode(names),
        note=note,
    )
    tx.add(received)
    for rule in rules:
        happened = event.happened
        repo = repo_for(settings, rule, event)
        kind = happened.subject.place.kind if happened else ""
        job = JobRow(
            rule=rule.name,
            event=msgspec.json.encode(event),
            repo=repo.lower(),
            topic=f"{repo.lower()} {kind} {thread_name(settings, rule, event)}",
            by_stranger=by_stranger,
            forced=forced,
            at=now,
            due_at=0,
        )
        tx.add(job)
        tx.wake(DISPATCH)
    log.info("event", source=event.source, type=event.type, rules=names, note=note or None)
    return True


def repo_for(settings: Settings, rule: Rule, event: Event) -> str:
    """Name the repository in which a rule works on an event, as `FORGE:OWNER/NAME`."""
    if event.happened:
        return f"{event.source}:{event.happened.repo.name}"
    if not settings.has_repo(rule):
        return NO_REPOSITORY
    forge, name = settings.repo_of(rule)
    ref = matching.emitted_ref(settings, rule, event)
    return f"{forge}:{ref.repo if ref else name}"


def thread_name(settings: Settings, rule: Rule, event: Event) -> str:
    """Name the thread for work that is on no issue. Names that a ref would blur get a digest.

    A rule with no repository has one thread, and so one folder, whatever the subject.
    """
    name = (
        f"event/{event.subject}"
        if event.subject and settings.has_repo(rule)
        else f"rule/{rule.name}"
    )
    shown = re.sub(r"[^a-z0-9_./-]+", "-", name.lower())
    if shown == name and len(name) <= 60:
        return name
    return f"{shown[:50].rstrip('-')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def waiting(db: Session, rule: str) -> int:
    """Count the jobs that wait for a rule."""
    held = select(func.count()).where(JobRow.state == "waiting", col(JobRow.rule) == rule)
    return db.exec(held).one()


def event_of(job: JobRow) -> Event:
    return msgspec.json.decode(job.event or b"", type=Event)
