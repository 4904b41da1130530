"""Sums tokens and cost. A figure that no attempt reported is None, and a partial one says so."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy
from sqlmodel import Session, and_, col, func, select

from forgebot.model.machine.limits import start_of_day
from forgebot.reports import Report
from forgebot.reports.sight import EVERYTHING, Sight
from forgebot.runs.inbox import NO_REPOSITORY
from forgebot.spans import DAY
from forgebot.store.tables import AttemptRow, RepoRow, RunRow

GROUPINGS = ("day", "agent", "user", "repo")
NO_AGENT = "(no agent)"
LATE_COMMIT_SECONDS = 600
_FIGURES = ("input_tokens", "output_tokens", "cost_usd", "estimated_usd")
_GAPS = ("attempts_without_tokens", "attempts_without_cost")
_NOTHING = dict.fromkeys((*_FIGURES, *_GAPS), 0)
_TOTALS = (
    # Left alone, PostgreSQL sums them as decimals.
    func.sum(AttemptRow.input_tokens).cast(sqlalchemy.BigInteger).label("input_tokens"),
    func.sum(AttemptRow.output_tokens).cast(sqlalchemy.BigInteger).label("output_tokens"),
    func.sum(AttemptRow.cost_usd).label("cost_usd"),
    func.sum(AttemptRow.estimated_usd).label("estimated_usd"),
    (func.count() - func.count(col(AttemptRow.input_tokens) + col(AttemptRow.output_tokens))).label(
        "attempts_without_tokens"
    ),
    (func.count() - func.count(col(AttemptRow.cost_usd))).label("attempts_without_cost"),
)


def of_attempts(attempts: Sequence[AttemptRow]) -> Report:
    """Sum the tokens and cost of some attempts, and count those that reported none."""
    parts = [
        {
            **{figure: getattr(attempt, figure) for figure in _FIGURES},
            "attempts_without_tokens": None in (attempt.input_tokens, attempt.output_tokens),
            "attempts_without_cost": attempt.cost_usd is None,
        }
        for attempt in attempts
    ]
    return _added(parts)


def summary(
    db: Session, now: float, days: int, by: str = "day", *, sight: Sight = EVERYTHING
) -> Report:
    """Sum the last `days` by day, agent, user or repository.

    Days are UTC, like the daily caps. Spending counts on the day when its attempt began.
    """
    starts = _starts(now, days)
    report = _by_day(starts[0], [_day(db, start, sight) for start in starts])
    return (
        report if by == "day" else report | {"by": by, "rows": _grouped(db, starts[0], by, sight)}
    )


class WeeklyUsage:
    """Sums the last seven days for a page that asks often, keeping the sums of finished days."""

    def __init__(self, sight: Sight = EVERYTHING) -> None:
        self._sight = sight
        self._finished: dict[float, Report] = {}

    def summary(self, db: Session, now: float) -> Report:
        # A run that is still open can change the figures of any day since it was opened.
        still_open = select(func.min(RunRow.opened_at)).where(col(RunRow.result).is_(None))
        final_before = min(db.exec(still_open).one() or now, now - LATE_COMMIT_SECONDS)
        starts = _starts(now, 7)
        finished = {
            start: self._finished.get(start) or _day(db, start, self._sight)
            for start in starts
            if start + DAY <= final_before
        }
        self._finished = finished
        return _by_day(
            starts[0], [finished.get(start) or _day(db, start, self._sight) for start in starts]
        )


def _starts(now: float, days: int) -> list[float]:
    return [start_of_day(now) - back * DAY for back in reversed(range(days))]


def _by_day(since: float, days: list[Report]) -> Report:
    total = _added(days) | {"runs": sum(day["runs"] for day in days)}
    return {"since": since, "days": len(days), "by": "day", "rows": days, "total": total}


def _of_runs(sight: Sight) -> Any:
    """Select the attempts of the runs in sight."""
    if sight.is_everything:
        return sqlalchemy.true()
    its_run = select(RunRow.id).where(RunRow.id == AttemptRow.run_id, sight.runs())
    return its_run.correlate_except(RunRow).exists()


def _day(db: Session, start: float, sight: Sight) -> Report:
    def within(column: Any) -> Any:
        return and_(column >= start, column < start + DAY)

    opened = select(func.count()).where(within(RunRow.opened_at), sight.runs())
    spent = sqlalchemy.select(*_TOTALS).where(within(AttemptRow.started_at), _of_runs(sight))
    figures = db.connection().execute(spent).one()._asdict()
    return {
        "name": datetime.fromtimestamp(start, UTC).date().isoformat(),
        "runs": db.exec(opened).one(),
        "failed": db.exec(opened.where(RunRow.result == "failed")).one(),
        **_added([figures]),
    }


def _grouped(db: Session, since: float, by: str, sight: Sight) -> list[Report]:
    """Sum by agent, user or repository. As for a day, runs and spending are counted apart."""
    has_none = col(RunRow.forge) == ""
    forge = sqlalchemy.case((has_none, NO_REPOSITORY), else_=col(RunRow.forge)) + ":"
    repo = forge + func.coalesce(RepoRow.name, RunRow.repo_id)
    groups: dict[str, Any] = {
        "agent": col(AttemptRow.agent),
        "user": forge + col(RunRow.requester),
        "repo": sqlalchemy.case((has_none, NO_REPOSITORY), else_=repo),
    }
    name = groups[by].label("name")
    # A run that fell back has several agents, and counts for its last.
    owner = func.coalesce(RunRow.agent, NO_AGENT).label("name") if by == "agent" else name
    opened = sqlalchemy.select(owner, func.count().label("runs")).select_from(RunRow)
    spent = sqlalchemy.select(name, *_TOTALS).select_from(AttemptRow)
    if by != "agent":
        spent = spent.join(RunRow, col(RunRow.id) == AttemptRow.run_id)
    if by == "repo":
        its_repo = and_(RepoRow.forge == RunRow.forge, RepoRow.id == RunRow.repo_id)
        opened, spent = opened.outerjoin(RepoRow, its_repo), spent.outerjoin(RepoRow, its_repo)
    opened = opened.where(col(RunRow.opened_at) >= since, sight.runs()).group_by(owner)
    spent = spent.where(col(AttemptRow.started_at) >= since, _of_runs(sight)).group_by(name)
    runs = {row.name: row.runs for row in db.connection().execute(opened)}
    figures = {row.name: row._asdict() for row in db.connection().execute(spent)}
    rows = [
        {"name": key, "runs": runs.get(key, 0), **figures.get(key, _NOTHING)}
        for key in runs.keys() | figures.keys()
    ]
    return sorted(rows, key=lambda row: (-(row["cost_usd"] or 0), -row["runs"], row["name"]))


def _added(parts: Sequence[Report]) -> Report:
    """Add up figures. One that no attempt reported stays None, unless there was no attempt."""
    total: Report = {key: sum(part[key] or 0 for part in parts) for key in _NOTHING}
    made = [part for part in parts if any(part[key] for key in _NOTHING)]
    for figure in _FIGURES:
        if made and all(part[figure] is None for part in made):
            total[figure] = None
    return total
