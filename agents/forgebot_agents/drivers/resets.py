"""Finds the end of a limit in the text of an error."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from forgebot_agents.drivers.limits import CLASSIFIED_CHARACTERS

FURTHEST_SECONDS = 40 * 86400
"""No plan's period is longer, so a later time is a misreading."""

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_CUE = r"(?:resets?|try again|retry|available again)"
_UNIT = r"ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?"
_SPAN = rf"(\d{{1,9}}(?:\.\d{{1,12}})?) ?({_UNIT})"

_EPOCH = re.compile(r"(?:resets?_?at\W{1,5}|limit reached\|)(\d{10})\b", re.I)
_STAMP = re.compile(rf"{_CUE}\D{{1,8}}(\d{{4}}-\d\d-\d\d[T ][\d:.]+(?:Z|[+-]\d\d:\d\d)?)", re.I)
_WAIT = re.compile(
    rf"(?:{_CUE} (?:in|after) ~?|retryDelay\W{{1,6}})((?:{_SPAN}(?![a-z])(?:,? (?:and )?)?)+)", re.I
)
_CLOCK = re.compile(
    rf"{_CUE} (?:at |on )?"
    rf"(?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    r"(?:\d{4},? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?=:\d\d|\s?[ap]m)(?::(?P<minute>\d\d))?\s?(?P<half>[ap]m)?"
    r"(?: ?\((?P<zone>[\w/+-]{1,40})\)| ?(?P<utc>UTC|GMT))?",
    re.I,
)


def find(error: str, now: float) -> float | None:
    """Return when a limit ends, in seconds since the epoch. A time with no zone is the host's."""
    # An impossible date or an unknown zone leaves the time unknown.
    with suppress(ValueError, LookupError, OSError, OverflowError):
        return plausible(_read(error[:CLASSIFIED_CHARACTERS], now), now)
    return None


def plausible(moment: float | None, now: float) -> float | None:
    """Return the moment if it is in the future and not too far off, else None."""
    return moment if moment is not None and now < moment <= now + FURTHEST_SECONDS else None


def _read(error: str, now: float) -> float | None:
    if found := _EPOCH.search(error):
        return float(found[1])
    if found := _STAMP.search(error):
        return datetime.fromisoformat(found[1].rstrip(".")).timestamp()
    if found := _WAIT.search(error):
        spans = re.findall(_SPAN, found[1].lower())
        return now + sum(float(n) * _SECONDS.get(unit, _SECONDS[unit[0]]) for n, unit in spans)
    if found := _CLOCK.search(error):
        return _next_time(found, now)
    return None


def _next_time(found: re.Match[str], now: float) -> float:
    """Return the next moment at which the clock shows the matched time, and date if any."""
    zone = found["zone"] or (found["utc"] and "UTC")
    today = datetime.fromtimestamp(now, ZoneInfo(zone) if zone else None)
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "pm" else 0)
    moment = today.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
    if found["month"]:
        month, day = _MONTHS.index(found["month"].lower()) + 1, int(found["day"])
        year = today.year + ((month, day) < (today.month, today.day))
        moment = moment.replace(year=year, month=month, day=day)
    # Seconds are not shown, so the current minute means its end rather than tomorrow.
    if moment <= today < moment + timedelta(minutes=1):
        moment += timedelta(minutes=1)
    elif moment <= today and not found["month"]:
        moment += timedelta(days=1)
    return moment.timestamp()
