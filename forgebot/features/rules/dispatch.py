"""Decides how many of the rules' jobs may be at work, and which goes next."""

from collections.abc import Collection, Sequence

from sqlmodel import Session, col, func, select

from forgebot.config.rules import Rule
from forgebot.config.settings import Settings
from forgebot.features.rules import timetable
from forgebot.features.rules.matching import group_limit
from forgebot.features.rules.tables import JobRow
from forgebot.store.database import Transaction
from forgebot.store.host_tables import HostRow


def has_capacity(
    settings: Settings, rule: Rule, repo: str, busy: Sequence[JobRow], closed: Collection[str]
) -> bool:
    """Tell whether one more job of `rule` may start beside the `busy` ones.

    Unless `parallel` asks for more, rules leave a slot of each host free for mentions.
    """
    fellows = [other.name for other in settings.rules if rule.group and other.group == rule.group]
    limit = group_limit(settings, rule)
    if limit and sum(job.rule in (rule.name, *fellows) for job in busy) >= limit:
        return False
    hosts = _hosts(settings, repo).difference(closed)
    capacities = [settings.hosts[name].capacity for name in hosts]
    share = sum(max(capacity - 1, 1) for capacity in capacities)
    there = sum(bool(hosts & _hosts(settings, job.repo)) for job in busy)
    return there < max(share, min(limit or 0, sum(capacities)))


def _hosts(settings: Settings, repo: str) -> set[str]:
    forge, _, name = repo.rpartition(":")  # With no repository, the forge is empty.
    return set(settings.policy(forge, name).hosts or settings.hosts)


def _closed_hosts(db: Session) -> set[str]:
    is_closed = col(HostRow.draining) | (col(HostRow.absence) == "lost")
    return set(db.exec(select(HostRow.name).where(is_closed)))


def at_work(db: Session) -> list[JobRow]:
    return list(db.exec(select(JobRow).where(col(JobRow.state).in_(["starting", "running"]))))


def dispatch(settings: Settings, tx: Transaction, now: float) -> float | None:
    """Start the waiting jobs that fit, and return when a delayed one is next due.

    The rule with the fewest at work goes first, so that one's backlog starves no other.
    """
    busy, rows, closed = at_work(tx), timetable.rows(tx), _closed_hosts(tx)
    waiting = select(JobRow.rule, JobRow.repo).where(JobRow.state == "waiting").distinct()
    rules = {rule.name: rule for rule in settings.rules if rule.name in rows}
    lines = [(name, repo) for name, repo in tx.exec(waiting) if name in rules]

    def turn(line: tuple[str, str]) -> tuple[int, float]:
        return sum(job.rule == line[0] for job in busy), rows[line[0]].started_at or 0

    while lines:
        name, repo = line = min(lines, key=turn)
        job = None
        if has_capacity(settings, rules[name], repo, busy, closed):
            job = _next(tx, line, busy, now, is_paused=timetable.is_paused(rows[name], now))
        if job is None:
            lines.remove(line)
            continue
        job.state, rows[name].started_at = "starting", now
        busy.append(job)
        tx.wake(f"rule_job:{job.id}")
    delayed = select(func.min(JobRow.due_at)).where(JobRow.state == "waiting")
    return tx.exec(delayed.where(col(JobRow.due_at) > now)).one()


def _next(
    db: Session, line: tuple[str, str], busy: Sequence[JobRow], now: float, *, is_paused: bool
) -> JobRow | None:
    """Return a rule's oldest job in a repository that is due and whose thread is free."""
    in_line = select(JobRow).filter_by(state="waiting", rule=line[0], repo=line[1])
    is_free = col(JobRow.topic).not_in([job.topic for job in busy])
    ready = in_line.where(col(JobRow.due_at) <= now, is_free)
    ready = ready.where(JobRow.forced) if is_paused else ready
    return db.exec(ready.order_by(col(JobRow.id)).limit(1)).first()
