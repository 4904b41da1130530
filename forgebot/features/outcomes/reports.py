"""Sums the outcomes of the last days, as far as a visitor may see them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import sqlalchemy
from sqlmodel import Session, and_, col, func, select

from forgebot.features.outcomes import sums
from forgebot.features.outcomes.tables import DayRow, PullRow
from forgebot.reports import Report
from forgebot.reports.sight import Sight
from forgebot.spans import DAY
from forgebot.store.tables import RepoRow

DEFAULT_DAYS = 30
# Left alone, PostgreSQL sums them as decimals.
_SUMS = [func.sum(getattr(DayRow, name)).cast(sqlalchemy.BigInteger) for name in sums.COUNTERS]


class Period:
    """The outcomes of the last `days` in UTC, today included."""

    def __init__(self, db: Session, sight: Sight, now: float, days: int) -> None:
        self._db, self._sight, self._days = db, sight, days
        self._today = int(now // DAY)
        self._first = self._today - days + 1
        # The stored sums are of whole repositories, so single threads are added to them.
        single = select(PullRow).where(col(PullRow.thread_id).in_(sorted(sight.thread_ids)))
        self._singles = [
            (pull, day, counts)
            for pull in (db.exec(single) if sight.thread_ids else ())
            if not sight.covers_repo(pull.forge, pull.repo_id)
            for day, counts in sums.by_day(pull)
            if day >= self._first
        ]

    def summary(self, by: str) -> Report:
        """Report the rows of one dimension with their total, as the API gives them."""
        groups = self._groups(by)
        return {
            "since": self._first * DAY,
            "days": self._days,
            "by": by,
            "rows": [figures(key, counts) for key, counts in groups],
            "total": figures("total", _added(counts for _, counts in groups)),
            "unread": self.unread(),
        }

    def rows(self, by: str, most: int | None = None) -> list[Report]:
        """List one dimension's rows, the most merged first. Those after `most` become one."""
        groups = self._groups(by)
        if most and len(groups) > most + 1:
            rest = groups[most:]
            groups[most:] = [(f"{len(rest):,} others", _added(counts for _, counts in rest))]
        return [figures(key, counts) for key, counts in groups]

    def timeline(self, step: int) -> tuple[list[Report], Report]:
        """Return a row for every `step` days, keyed by its first day, and the total."""
        found = self._summed("agent", DayRow.day)
        for _, day, counts in self._singles:
            found[day].update(counts)
        spans: dict[int, Counter[str]] = defaultdict(Counter)
        for day, summed in found.items():
            # A forge whose clock is ahead may already be in tomorrow.
            spans[max(self._today - day, 0) // step].update(summed)
        rows = []
        for back in reversed(range(-(-self._days // step))):
            first = max(self._today - (back + 1) * step + 1, self._first)
            date = datetime.fromtimestamp(first * DAY, UTC).date().isoformat()
            rows.append(figures(date, spans[back]))
        return rows, figures("total", _added(found.values()))

    def unread(self) -> int:
        """Count the pull requests from an earlier release that are yet to be read."""
        seen = self._sight.rows(PullRow.forge, PullRow.repo_id, PullRow.thread_id)
        waiting = select(func.count()).where(col(PullRow.opened_at).is_(None), seen)
        return self._db.exec(waiting).one()

    def _groups(self, by: str) -> list[tuple[str, Counter[str]]]:
        found = self._summed(by, DayRow.key)
        for pull, _, counts in self._singles:
            found[sums.keys_of(pull)[by]].update(counts)
        names = self._repo_names() if by == "repo" and found else {}
        # A deleted repository and its successor may have one name.
        named: dict[str, Counter[str]] = defaultdict(Counter)
        for key, summed in found.items():
            named[names.get(key, key)].update(summed)
        return sorted(named.items(), key=lambda row: (-row[1]["merged"], -row[1]["opened"], row[0]))

    def _repo_names(self) -> dict[str, str]:
        repos = self._db.exec(select(RepoRow.forge, RepoRow.id, RepoRow.name))
        return {f"{forge}:{repo_id}": f"{forge}:{name}" for forge, repo_id, name in repos}

    def _summed(self, dimension: str, column: Any) -> dict[Any, Counter[str]]:
        if self._sight.is_everything:
            seen = and_(DayRow.forge == "", DayRow.repo_id == "")
        else:
            seen = self._sight.rows(DayRow.forge, DayRow.repo_id)
        wanted = seen, col(DayRow.dimension) == dimension, col(DayRow.day) >= self._first
        query = sqlalchemy.select(column, *_SUMS).where(*wanted).group_by(column)
        found: dict[Any, Counter[str]] = defaultdict(Counter)
        for key, *values in self._db.connection().execute(query):
            found[key].update(dict(zip(sums.COUNTERS, values, strict=True)))
        return found


def figures(key: str, counts: Counter[str]) -> Report:
    """Turn sums into one row of a report. A mean of nothing, or an unknown cost, is None."""
    merged, spent = counts["merged"], _spending(counts, "merged")
    is_priced = merged and spent["cost_usd"] is not None
    return {
        "key": key,
        **{name: counts[name] for name in ("opened", "merged", "closed")},
        "seconds_to_merge": counts["seconds"] / merged if merged else None,
        "rounds_per_merge": counts["rounds"] / merged if merged else None,
        "cost_per_merge_usd": spent["cost_usd"] / merged if is_priced else None,
        "merged_spending": spent,
        "closed_spending": _spending(counts, "closed"),
        "merge_times": {name: counts[name] for name in sums.SPEEDS},
    }


def _spending(counts: Counter[str], state: str) -> Report:
    is_unknown = 0 < counts[state] == counts[f"{state}_unpriced"]
    return {
        "cost_usd": None if is_unknown else counts[f"{state}_micro_usd"] / sums.MICRO,
        "incomplete": counts[f"{state}_partial"],
        "estimated": counts[f"{state}_estimated"],
    }


def _added(parts: Iterable[Counter[str]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)
    return total
