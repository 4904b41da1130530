"""How long to wait before trying again, and when to give up. No I/O."""

import math
from dataclasses import dataclass


def backoff(failures: int, first: float, longest: float) -> float:
    """Return the seconds to wait after this many failures in a row. They double each time."""
    return float(min(first * 2 ** min(failures - 1, 30), longest))


@dataclass(frozen=True)
class RetryPolicy:
    """The waits between tries of stored work, and the limits after which it is given up."""

    first_wait: float
    longest_wait: float
    max_tries: float = math.inf
    max_age: float = math.inf
    """Seconds since the work was first owed."""

    def next_try(
        self, now: float, failures: int, *, age: float = 0, retry_after: float = 0
    ) -> float | None:
        """Return the time of the next try, or None to give up.

        `retry_after` is the least wait that the other side has asked for.
        """
        if failures >= self.max_tries or age > self.max_age:
            return None
        return now + max(retry_after, backoff(failures, self.first_wait, self.longest_wait))
