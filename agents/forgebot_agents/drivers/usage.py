"""Turns the agents' figures into `Usage`, in which unknown stays unknown."""

from collections.abc import Iterable, Sequence

from forgebot_agents.drivers.fields import Fields
from forgebot_agents.wire import Usage


def total(records: Iterable[Fields], keys: Sequence[str]) -> float | None:
    """The sum of the named fields of some records, if any of them is there."""
    found = [n for record in records for key in keys if (n := record[key].number) is not None]
    return sum(found) if found else None


def known(read: float | None, written: float | None, cost: float | None = None) -> Usage:
    return Usage(
        input_tokens=None if read is None else int(read),
        output_tokens=None if written is None else int(written),
        cost_usd=cost,
    )


class Meter:
    """Follows a running total, of which only the growth is new."""

    def __init__(self, reading: float | None) -> None:
        self._reading = reading

    def advance(self, reading: float | None) -> float | None:
        """The growth since the last reading. With no earlier one, this is only the baseline."""
        if reading is None:
            return None
        earlier, self._reading = self._reading, reading
        return None if earlier is None else max(0, reading - earlier)
