"""Turns the agents' figures into `Usage`, in which unknown stays unknown."""

from collections.abc import Iterable, Sequence

from forgebot_agents.drivers.fields import Fields
from forgebot_agents.wire import Usage


def total(records: Iterable[Fields], keys: Sequence[str]) -> float | None:
    """Sum the named fields of some records. Returns None if none of them is there."""
    found = [n for record in records for key in keys if (n := record[key].number) is not None]
    return sum(found) if found else None


def from_figures(read: float | None, written: float | None, cost: float | None = None) -> Usage:
    """Build a `Usage` from the tokens read, the tokens written and the cost."""
    return Usage(
        input_tokens=None if read is None else int(read),
        output_tokens=None if written is None else int(written),
        cost_usd=cost,
    )


class RunningTotal:
    """Follows a total that an agent reports again and again, so that nothing counts twice."""

    def __init__(self, reading: float | None) -> None:
        self._reading = reading

    def growth(self, reading: float | None) -> float | None:
        """Return the growth since the last reading. With no earlier one, only set the baseline."""
        if reading is None:
            return None
        earlier, self._reading = self._reading, reading
        return None if earlier is None else max(0, reading - earlier)
