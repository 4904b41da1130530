"""Recognises a provider's limits, and when they end, in the text of an error."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from forgebot_agents.wire import Ending

TEMPORARY: tuple[Ending, ...] = ("usage_limit", "rate_limit", "quota", "overload", "unavailable")
"""The endings that can have a reset time."""
SPENT: tuple[Ending, ...] = ("usage_limit", "quota")
"""The endings that no retry can mend."""

MAX_RETRIES = 3
MAX_RETRY_SECONDS = 20
CLASSIFIED_CHARACTERS = 8000

_NETWORK = (
    r"connection (error|refused|reset)|econn(refused|reset)|etimedout|enotfound|eai_again"
    r"|fetch failed|socket hang up|request timed out|(unable to|cannot) connect"
    r"|stream (ended|disconnected)|websocket (closed|error)"
)
_REFRESH_FAILED = r"(token|oauth) refresh (request )?failed"
# Without a refusal, such as after a timeout, a failed refresh says nothing about the login.
# A number after a colon is a line in a stack trace.
REFRESH_REFUSED = (
    rf"invalid_grant|could not be refreshed|{_REFRESH_FAILED}[\s\S]*(?<![:\w])40[013]\b"
)
"""Matches each agent's words for a refresh token that the vendor did not accept."""
# The first match wins: a spent plan and an empty account are sent as 429 too.
_WORDINGS: dict[Ending, str] = {
    # Parallel runs share one login, and this passes once the other has renewed it.
    "unavailable": r"another .{0,20}process is refreshing",
    "overflow": r"(?<![a-z] )(prompt|input) is too long|context.(length|window).exceeded"
    r"|(exceeds?|out of room in) the (model's |available )?context (window|size|length)"
    r"|maximum (context|prompt) length|input token count.{0,30} exceeds the maximum"
    r"|too (large|long) to compact|request_too_large",
    "usage_limit": r"(?<!not your )usage.limit"
    r"|(hit|reached) your (?!.{0,20}(rate|context|token)).{0,30}limit"
    r"|(hour|daily|weekly|monthly|session) limit|daily quota|exhausted your capacity",
    "quota": r"insufficient.(quota|credits?|balance|funds)|(?<!disk )quota.exceeded"
    r"|exceeded your .{0,20}quota|spend(ing)? limit"
    r"|credit balance|out of credits|billing.(error|hard.limit)|payment required",
    "login": r"(invalid|incorrect|missing|no).(x-)?api.key"
    r"|api.key (is )?(not valid|missing|expired)|not (logged|signed) in"
    r"|unauthori[sz]ed|unauthenticated|authentication.(failed|error|required)"
    r"|(log|sign) ?in again|run /login|token (has |is |was )?(expired|revoked)|re-authenticate"
    r"|(account|organi[sz]ation) (has been|is|was) (disabled|deactivated|suspended|on hold)"
    rf"|{REFRESH_REFUSED}",
    "rate_limit": r"rate.?limit|too many requests|resource.(has been )?exhausted"
    r"|throttl(ing|ed)|temporarily limiting",
    "overload": r"overloaded|(service|temporarily) unavailable|high demand|at capacity"
    rf"|internal server error|bad gateway|provider returned (an )?error|{_NETWORK}"
    rf"|{_REFRESH_FAILED}",
}
_STATUSES: dict[float, Ending] = {401: "login", 402: "quota", 408: "overload", 429: "rate_limit"}
_LEADING_STATUS = re.compile(r"(?:^|(?:error|failed):? \(?|status[:=]? ?)([45]\d\d)\b", re.I)


def matches(error: str, patterns: Iterable[str]) -> bool:
    return any(re.search(pattern, error, re.IGNORECASE) for pattern in patterns)


def classify(error: str, status: float | None = None, extra: Iterable[str] = ()) -> Ending | None:
    """Return the kind of limit that an error stands for, if any. `status` is the HTTP status."""
    error = error[:CLASSIFIED_CHARACTERS]
    if matches(error, extra):
        return "usage_limit"
    for ending, wording in _WORDINGS.items():
        if re.search(wording, error, re.IGNORECASE):
            return "rate_limit" if ending in SPENT and _is_brief(error) else ending
    if not (status := status or find_status(error)):
        return None
    return "overload" if 500 <= status < 600 else _STATUSES.get(status)


def find_status(error: str) -> int | None:
    """Return the HTTP status that an error's text names, if any."""
    found = _LEADING_STATUS.search(error)
    return int(found[1]) if found else None


def _is_brief(error: str) -> bool:
    """Return whether a limit lasts only seconds. Google words those like a plan that is spent."""
    if not (wait := _WAIT.search(error)) or re.search(r"daily|per.?day", error, re.I):
        return False
    return _seconds(wait[1]) <= MAX_RETRY_SECONDS


@dataclass(frozen=True)
class Plan:
    """What the provider last said about a subscription."""

    resets_at: float | None = None
    """When the window that is used up ends, if one is."""
    has_overflow: bool = False
    """Whether requests past a full window are served and paid for."""


class RetryBudget:
    """Decides how long to watch an agent retry one request before another agent gets the work."""

    def __init__(self) -> None:
        self._waited = 0.0
        self._refusals = 0

    def exhausted(self, ending: Ending | None, retry: float, delay: float = 0) -> bool:
        """Return whether to give up rather than wait `delay` seconds for this retry, counted from
        1.
        """
        self._waited = delay + (self._waited if retry > 1 else 0)
        self._refusals = (ending == "login") + (self._refusals if retry > 1 else 0)
        if ending == "login":
            # The first refusal lets an agent renew its token, whatever came before it.
            return self._refusals > 1
        return ending in SPENT or retry > MAX_RETRIES or self._waited > MAX_RETRY_SECONDS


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


def find_reset(error: str, now: float) -> float | None:
    """Return when a limit ends, in seconds since the epoch. A time with no zone is the host's."""
    # An impossible date or an unknown zone leaves the time unknown.
    with suppress(ValueError, LookupError, OSError, OverflowError):
        return plausible_reset(_read_reset(error[:CLASSIFIED_CHARACTERS], now), now)
    return None


def plausible_reset(moment: float | None, now: float) -> float | None:
    """Return the moment if it is in the future and not too far off, else None."""
    return moment if moment is not None and now < moment <= now + FURTHEST_SECONDS else None


def _read_reset(error: str, now: float) -> float | None:
    if found := _EPOCH.search(error):
        return float(found[1])
    if found := _STAMP.search(error):
        return datetime.fromisoformat(found[1].rstrip(".")).timestamp()
    if found := _WAIT.search(error):
        return now + _seconds(found[1])
    if found := _CLOCK.search(error):
        return _next_time(found, now)
    return None


def _seconds(wait: str) -> float:
    spans = re.findall(_SPAN, wait.lower())
    return sum(float(n) * _SECONDS.get(unit, _SECONDS[unit[0]]) for n, unit in spans)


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
