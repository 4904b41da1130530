"""Tells a provider's limits from other errors. Only text from an error channel comes here."""

import re
from collections.abc import Iterable

from forgebot_agents.wire import Ending

TEMPORARY: tuple[Ending, ...] = ("usage_limit", "rate_limit", "quota", "overload", "unavailable")
"""The endings that can have a reset time."""

MAX_RETRIES = 3
MAX_RETRY_SECONDS = 20
CLASSIFIED_CHARACTERS = 8000

# The first match wins: a spent plan and an empty account are sent as 429 too.
_WORDINGS: dict[Ending, str] = {
    "usage_limit": r"usage.limit|(hit|reached) your (?!.{0,20}(rate|context|token)).{0,30}limit"
    r"|(hour|daily|weekly|monthly|session) limit|daily quota|exhausted your capacity",
    "quota": r"insufficient.(quota|credits?|balance|funds)|(?<!disk )quota.exceeded"
    r"|exceeded your .{0,20}quota|spend(ing)? limit"
    r"|credit balance|out of credits|billing.(error|hard.limit)|payment required",
    "login": r"(invalid|incorrect|missing|no).(x-)?api.key"
    r"|api.key (is )?(not valid|missing|expired)|not (logged|signed) in"
    r"|unauthori[sz]ed|unauthenticated|authentication.(failed|error|required)"
    r"|(log|sign) ?in again|run /login|token (has |is |was )?(expired|revoked)",
    "rate_limit": r"rate.?limit|too many requests|resource.(has been )?exhausted",
    "overload": r"overloaded|(service|temporarily) unavailable|high demand|at capacity"
    r"|internal server error|bad gateway|connection (error|refused)|econnrefused|fetch failed"
    r"|(unable to|cannot) connect",
}
_STATUSES: dict[float, Ending] = {401: "login", 402: "quota", 429: "rate_limit"}
_LEADING_STATUS = re.compile(r"(?:^|error:? \(?|status:? )([45]\d\d)\b", re.IGNORECASE)


def matches(error: str, patterns: Iterable[str]) -> bool:
    return any(re.search(pattern, error, re.IGNORECASE) for pattern in patterns)


def classify(error: str, status: float | None = None, extra: Iterable[str] = ()) -> Ending | None:
    """Return the kind of limit that an error stands for, if any. `status` is the HTTP status."""
    error = error[:CLASSIFIED_CHARACTERS]
    if matches(error, extra):
        return "usage_limit"
    for ending, wording in _WORDINGS.items():
        if re.search(wording, error, re.IGNORECASE):
            return ending
    if status is None and (found := _LEADING_STATUS.search(error)):
        status = int(found[1])
    if status is None:
        return None
    return "overload" if 500 <= status < 600 else _STATUSES.get(status)


class RetryBudget:
    """Decides how long to watch an agent retry one request before another agent gets the work."""

    def __init__(self) -> None:
        self._waited = 0.0

    def exhausted(self, ending: Ending | None, retry: float, delay: float = 0) -> bool:
        """Return whether to give up rather than wait `delay` seconds for this retry, counted from
        1.
        """
        self._waited = delay + (self._waited if retry > 1 else 0)
        if ending in ("usage_limit", "quota"):
            return True
        # One retry lets an agent renew its token.
        allowed = 1 if ending == "login" else MAX_RETRIES
        return retry > allowed or self._waited > MAX_RETRY_SECONDS
