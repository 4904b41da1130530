"""When a cron expression is next due. The clock is passed in."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def times_after(expression: str, timezone: str, now: float) -> Iterator[float]:
    """Yield the times after `now` at which a cron expression is due.

    An expression for every hour follows the time that passes. Any other follows the clock on the
    wall: a time that the clock jumps over comes at the jump, and one that it shows twice comes
    once.
    """
    from cronsim import CronSim, CronSimError

    expression = _NICKNAMES.get(expression.lower(), expression)
    local = on_the_clock(now, timezone)
    zone = local.tzinfo
    try:
        passing = CronSim(expression, local)
    except CronSimError as error:
        raise ValueError(str(error)) from None
    if len(passing.hours) == 24 and not passing.fixup_tz:
        yield from (moment.timestamp() for moment in passing)
        return
    for shown in CronSim(expression, local.replace(tzinfo=None, fold=0)):
        moment = shown.replace(tzinfo=zone)
        while moment.astimezone(UTC).astimezone(zone).timetuple()[:5] != moment.timetuple()[:5]:
            moment = moment.replace(second=0) + timedelta(minutes=1)
        if moment.timestamp() > now:
            yield (now := moment.timestamp())


def next_time(expression: str, timezone: str, now: float) -> float | None:
    return next(times_after(expression, timezone, now), None)


def on_the_clock(moment: float, timezone: str) -> datetime:
    """Convert seconds since the epoch to the local time of a time zone."""
    return datetime.fromtimestamp(moment, ZoneInfo(timezone))
