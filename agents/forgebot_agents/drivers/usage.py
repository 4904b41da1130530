"""Turns the agents' figures into `Usage`, in which unknown stays unknown."""

from collections.abc import Iterable, Sequence

from forgebot_agents.drivers.fields import Fields
from forgebot_agents.wire import MAX_MODEL_CHARACTERS, Usage


def total(records: Iterable[Fields], keys: Sequence[str]) -> float | None:
    """Sum the named fields of some records. Returns None if none of them is there."""
    found = [n for record in records for key in keys if (n := record[key].number) is not None]
    return sum(found) if found else None


def from_figures(
    read: float | None,
    written: float | None,
    cost: float | None = None,
    *,
    model: str = "",
    cached: float | None = None,
    cache_written: float | None = None,
) -> Usage:
    """Build a `Usage` from the tokens read, the tokens written and the cost.

    Without a cost, the model and the cache's shares of `read` let the gateway estimate one.
    """
    is_priced_later = cost is None and bool(model and (read or written))
    return Usage(
        input_tokens=None if read is None else int(read),
        output_tokens=None if written is None else int(written),
        cost_usd=cost,
        model=model[:MAX_MODEL_CHARACTERS] if is_priced_later else "",
        cache_read_tokens=int(cached or 0) if is_priced_later else 0,
        cache_write_tokens=int(cache_written or 0) if is_priced_later else 0,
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
