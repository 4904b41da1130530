"""Keeps each rule's cron times and its pause. The clock is passed in."""

from sqlmodel import Session, select

from forgebot.config import cron
from forgebot.config.rules import Rule
from forgebot.config.settings import Settings
from forgebot.features.rules import jobs
from forgebot.features.rules.events import Event
from forgebot.features.rules.tables import RuleRow
from forgebot.store.database import Transaction


def rows(db: Session) -> dict[str, RuleRow]:
    return {row.name: row for row in db.exec(select(RuleRow))}


def is_paused(row: RuleRow | None, now: float) -> bool:
    return bool(row and row.paused_by and (row.paused_until is None or now < row.paused_until))


def resume(row: RuleRow) -> None:
    row.paused_by, row.paused_until, row.reason = None, None, ""


def tick(settings: Settings, tx: Transaction, now: float) -> float | None:
    """Update the rules' rows from the config and the clock, and return when to do so again."""
    known, times = rows(tx), []
    for rule in settings.rules:
        row = known.pop(rule.name, None) or RuleRow(name=rule.name)
        tx.add(row)
        row.since = row.since or now
        _follow_schedule(settings, tx, rule, row, now)
        if row.paused_by and not is_paused(row, now):
            resume(row)
            tx.wake(jobs.DISPATCH)
        times += [row.cron_at, row.paused_until]
    # A rule that comes back is still paused, and has missed nothing.
    for row in known.values():
        row.since, row.schedule, row.cron_at = None, "", None
    return min(filter(None, times), default=None)


def _follow_schedule(
    settings: Settings, tx: Transaction, rule: Rule, row: RuleRow, now: float
) -> None:
    """Queue a job if the rule's cron time has come, and work out its next one."""
    when = rule.when
    schedule = f"{when.cron} {when.timezone}" if when.cron else ""
    due = row.cron_at if row.schedule == schedule else None
    if when.cron and due and is_paused(row, due):
        # The times within a pause are left out. One after its end may have been missed.
        due = row.paused_until and cron.next_time(when.cron, when.timezone, row.paused_until - 1)
    # However many were missed, they are one run. So is one that finds the last still waiting.
    if due and due <= now and not jobs.waiting(tx, rule.name):
        jobs.accept(settings, tx, cron_event(rule, due), [rule], now)
    # Always from now: after the clock is set back, the event's id keeps a time from repeating.
    row.cron_at = cron.next_time(when.cron, when.timezone, now) if when.cron else None
    row.schedule = schedule


def cron_event(rule: Rule, due: float) -> Event:
    zone = rule.when.timezone
    data = {"time": cron.on_the_clock(due, zone).isoformat(), "timezone": zone}
    return Event(source="cron", id=f"{rule.name}@{due:.0f}", type="cron", data=data)
