"""Decides what happens next in one thread: by seeded dice, or by a fixed script."""

import random
from collections import Counter

HABITS = {
    "careful": 5,
    "forces": 2,
    "rebases": 2,
    "amends": 2,
    "renames": 2,
    "forgets_to_push": 1,
    "forgets_to_commit": 1,
}
STAGES = ("between_runs", "queued", "before_commit", "before_push", "after_push", "before_pr")
EVENTS = (
    *("person_pushes", "base_moves", "base_conflicts", "merge", "squash", "rebase"),
    *("close", "reopen", "delete_branch", "review", "follow_up"),
)
CHANCE, CHANCE_WITH_NO_PULL = 0.5, 0.15
"""Of one more event at a stage. Less is possible while no pull request is open."""
# A person's push is what a careless agent can harm. The light ones are possible at any time.
_WEIGHTS = {
    "person_pushes": 3,
    "reopen": 2,
    "delete_branch": 0.4,
    "base_moves": 0.2,
    "follow_up": 0.2,
}


class Dice:
    """Favours what has been rare at a stage, until `events` have been drawn."""

    def __init__(self, seed, events):
        self._dice, self._left, self._drawn = random.Random(seed), events, Counter()
        self._is_first = True

    @property
    def is_over(self):
        return self._left <= 0

    def habit(self):
        """The first agent is careful, so that there is a pull request to begin with."""
        is_first, self._is_first = self._is_first, False
        return "careful" if is_first else self._dice.choices([*HABITS], [*HABITS.values()])[0]

    def has_event(self, stage, has_pull):
        chance = CHANCE if has_pull else CHANCE_WITH_NO_PULL
        return not self.is_over and self._dice.random() < chance

    def event(self, stage, possible):
        weights = [_WEIGHTS.get(kind, 1) / (1 + self._drawn[stage, kind]) for kind in possible]
        [kind] = self._dice.choices(possible, weights)
        self._drawn[stage, kind] += 1
        self._left -= 1
        return kind

    def pick(self, options):
        return self._dice.choice(options)


class Script:
    """Plays runs that are given as a habit and its events, such as `("forces", "queued:close")`."""

    def __init__(self, *runs):
        self._habits = [habit for habit, *_ in runs]
        self._events = [[event.split(":") for event in events] for _, *events in runs]
        self._now = []

    @property
    def is_over(self):
        return not self._habits

    def habit(self):
        self._now = self._events.pop(0)
        return self._habits.pop(0)

    def has_event(self, stage, has_pull=True):
        return bool(self._now) and self._now[0][0] == stage

    def event(self, stage, possible):
        kind = self._now.pop(0)[1] if self.has_event(stage) else "follow_up"
        assert kind in possible, f"{kind} is not possible at {stage}"
        return kind

    def pick(self, options):
        return options[-1]
