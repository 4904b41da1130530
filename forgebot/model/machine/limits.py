"""Works out how long an agent rests after a limit, and whether a day's budget is spent."""

from forgebot.model.facts import Cooldown, Facts, Spending
from forgebot.retry import backoff
from forgebot.spans import DAY

LONGEST_BACKOFF = 3600
LONGEST_RESET = 32 * DAY
FIRST_BACKOFF = {
    "rate_limit": 60,
    "overload": 60,
    "unavailable": 60,
    "login": 300,
    "usage_limit": 900,
    "quota": 900,
}


def cooldown(ending: str, reset_at: float | None, before: Cooldown | None, now: float) -> Cooldown:
    """Work out an agent's rest: until the reset that it names, or else longer each time."""
    strikes = 1
    if before and now - before.until < DAY:
        # Runs that hit the same limit together count as one strike.
        strikes = before.strikes + (before.until <= now)
    if reset_at is not None and reset_at > now:
        return Cooldown(min(reset_at, now + LONGEST_RESET), ending, strikes)
    until = now + backoff(strikes, FIRST_BACKOFF[ending], LONGEST_BACKOFF)
    return Cooldown(max(until, before.until if before else 0), ending, strikes)


def start_of_day(now: float) -> float:
    """Return the last midnight in UTC."""
    return now - now % DAY


def spent_cap(facts: Facts, user_id: str, *, counts_runs: bool = True) -> str | None:
    """Name the daily cap that keeps this user from starting a run, if one does."""
    policy, repo = facts.policy, facts.repo_today
    user = facts.users_today.get(user_id, Spending())
    for used, cap, name in (
        (
            repo.runs,
            policy.daily_runs_per_repo if counts_runs else None,
            "{} runs for this repository",
        ),
        (repo.usd, policy.daily_usd_per_repo, "${:g} for this repository"),
        (user.runs, policy.daily_runs_per_user if counts_runs else None, "{} runs per user"),
        (user.usd, policy.daily_usd_per_user, "${:g} per user"),
    ):
        if cap is not None and used >= cap:
            return name.format(cap)
    return None
