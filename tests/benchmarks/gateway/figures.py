"""Taking a pair of measurements, and the row of the table that they make."""

from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Row:
    """The target is for the ratio if there is a `peer`, and else for the figure itself."""

    work: str
    unit: str
    figure: float
    peer: float | None = None
    at_most: float | None = None
    at_least: float | None = None

    @property
    def judged(self):
        return self.figure / self.peer if self.peer else self.figure

    @property
    def missed(self):
        return not (self.at_least or 0) <= self.judged <= (self.at_most or self.judged)

    def __str__(self):
        unit = "x" if self.peer else f" {self.unit}"
        bounds = {"at most": self.at_most, "at least": self.at_least}
        target = "".join(f"{words} {bound}{unit}" for words, bound in bounds.items() if bound)
        beside = (f"{self.peer:,.1f}", f"{self.judged:.2f}x") if self.peer else ("", "")
        verdict = target + ", MISSED" * self.missed
        return line(f"{self.work}, {self.unit}", f"{self.figure:,.1f}", *beside, verdict)


def line(work, figure, peer, ratio, target):
    return f"{work:58} {figure:>9} {peer:>9} {ratio:>7}  {target}".rstrip()


def interleaved(rounds, *measures, warm_up=1):
    """The median of each. They take turns to go first."""
    taken = {measure: [] for measure in measures}
    for turn in range(warm_up + rounds):
        for measure in reversed(measures) if turn % 2 else measures:
            taken[measure].append(measure())
    return [median(figures[warm_up:]) for figures in taken.values()]
