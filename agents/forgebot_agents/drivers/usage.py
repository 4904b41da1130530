"""Turns the agents' figures into `Usage`, in which unknown stays unknown."""

from collections.abc import Iterable

from forgebot_agents.drivers.fields import Fields
from forgebot_agents.wire import Usage


def add_up(
    records: Iterable[Fields], inputs: Iterable[str], outputs: Iterable[str], cost: str = ""
) -> Usage:
    """The sum of the named fields of some records."""
    records = list(records)

    def total(keys: Iterable[str]) -> float | None:
        known = [n for key in keys for record in records if (n := record[key].number) is not None]
        return sum(known) if known else None

    read, written = total(inputs), total(outputs)
    return Usage(
        input_tokens=None if read is None else int(read),
        output_tokens=None if written is None else int(written),
        cost_usd=total([cost]),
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
