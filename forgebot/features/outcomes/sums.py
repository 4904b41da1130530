"""Keeps each day's sums in step with the pull requests that they count."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from sqlmodel import Session

from forgebot.features.outcomes.tables import DayRow, PullRow
from forgebot.spans import DAY

DIMENSIONS = ("agent", "model", "user", "repo")
COUNTERS = tuple(name for name, field in DayRow.model_fields.items() if not field.is_required())
SPEEDS = {"within_hour": 3600, "within_day": DAY, "within_week": 7 * DAY, "later": float("inf")}
MICRO = 1_000_000

Key = tuple[str, str, str, int, str]
"""The primary key of a `DayRow`."""
Sums = dict[Key, Counter[str]]


def keys_of(pull: PullRow) -> dict[str, str]:
    """Name the row in which a pull request counts, for each dimension."""
    repo = f"{pull.forge}:{pull.repo_id}"
    return {"agent": pull.agent, "model": pull.model, "user": pull.person, "repo": repo}


def by_day(pull: PullRow) -> list[tuple[int, dict[str, int]]]:
    """List what a pull request adds to the day when it was opened, and the day when it ended."""
    if pull.opened_at is None or not pull.agent:
        return []
    opening = int(pull.opened_at // DAY), {"opened": 1}
    if pull.ended_at is None:
        return [opening]
    ending = {
        pull.state: 1,
        f"{pull.state}_micro_usd": round((pull.cost_usd or 0) * MICRO),
        f"{pull.state}_unpriced": int(pull.cost_usd is None),
        f"{pull.state}_partial": int(pull.cost_usd is None or pull.is_cost_partial),
        f"{pull.state}_estimated": int(pull.is_cost_estimated),
    }
    if pull.state == "merged":
        seconds = max(round(pull.ended_at - pull.opened_at), 0)
        speed = next(name for name, limit in SPEEDS.items() if seconds < limit)
        ending |= {"rounds": pull.rounds, "seconds": seconds, speed: 1}
    return [opening, (int(pull.ended_at // DAY), ending)]


def of(pulls: Iterable[PullRow]) -> Sums:
    """Work out what these pull requests add to every `DayRow`."""
    found: Sums = defaultdict(Counter)
    for pull in pulls:
        for day, counts in by_day(pull):
            for dimension, key in keys_of(pull).items():
                found["", "", dimension, day, key].update(counts)
                found[pull.forge, pull.repo_id, dimension, day, key].update(counts)
    return found


def replace(tx: Session, before: Sums, after: Sums) -> None:
    """Take `before` out of the stored sums, and put `after` in."""
    for key in before.keys() | after.keys():
        old, new = before.get(key, Counter()), after.get(key, Counter())
        if old == new:
            continue
        if (row := tx.get(DayRow, key)) is None:
            forge, repo_id, dimension, day, name = key
            row = DayRow(forge=forge, repo_id=repo_id, dimension=dimension, day=day, key=name)
            tx.add(row)
        for counter in COUNTERS:
            setattr(row, counter, getattr(row, counter) + new[counter] - old[counter])
        if not (row.opened or row.merged or row.closed):
            tx.delete(row)
