"""Decides which of a thread's runs count toward which of its pull requests. No I/O."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Pull:
    """When one of the thread's pull requests was open."""

    number: int
    opened_at: float
    ended_at: float | None = None

    def has_ended_by(self, moment: float) -> bool:
        return self.ended_at is not None and self.ended_at < moment


@dataclass(frozen=True)
class Work:
    """One run in which an agent worked."""

    run_id: str
    began_at: float
    may_edit: bool = True
    asked_on: int | None = None
    """The number of the pull request on which it was asked for, if it was."""


@dataclass
class Share:
    """The work behind one pull request."""

    opener: str | None = None
    """The id of the run that opened it."""
    rounds: int = 0
    parts: dict[str, float] = field(default_factory=dict)
    """By run id, the fraction of that run's cost which it bears."""


def shares(pulls: Sequence[Pull], works: Sequence[Work]) -> dict[int, Share]:
    """Share out a thread's runs, so that no cost counts twice. Returns them by number."""
    pulls = sorted(pulls, key=lambda pull: pull.opened_at)
    editing = sorted((work for work in works if work.may_edit), key=lambda work: work.began_at)
    found = {pull.number: Share() for pull in pulls}
    opened = defaultdict(list)
    for pull in pulls if editing else ():
        begun = bisect_right(editing, pull.opened_at, key=lambda work: work.began_at)
        opener = found[pull.number].opener = editing[max(begun - 1, 0)].run_id
        opened[opener].append(pull)
    for work in works:
        served = opened[work.run_id] or _served_by(work, pulls)
        for pull in served:
            found[pull.number].parts[work.run_id] = 1 / len(served)
            found[pull.number].rounds += work.may_edit
    return found


def _served_by(work: Work, pulls: Sequence[Pull]) -> list[Pull]:
    """Pick the pull request of a run that opened none, if there is one.

    That is the open one on which it was asked, or else the latest open one, or else the next.
    """
    earlier = bisect_right(pulls, work.began_at, key=lambda pull: pull.opened_at)
    still_open = [pull for pull in pulls[:earlier] if not pull.has_ended_by(work.began_at)]
    named = [pull for pull in still_open if pull.number == work.asked_on]
    return named or still_open[-1:] or list(pulls[earlier : earlier + 1])
