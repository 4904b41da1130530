"""Describes a rule as it takes effect, in plain values. No I/O, so it needs no gateway."""

from itertools import islice
from typing import Any

from forgebot.config import cron
from forgebot.config.rules import Rule
from forgebot.config.settings import Settings
from forgebot.features.rules.matching import group_limit

NEXT_TIMES = 3


def explain(settings: Settings, rule: Rule, now: float) -> dict[str, Any]:
    """Report a rule with its defaults filled in, its trigger in words and its next times."""
    when, (forge, repo) = rule.when, settings.repo_of(rule)
    policy = settings.policy(forge, repo)
    times = islice(cron.times_after(when.cron, when.timezone, now), NEXT_TIMES) if when.cron else ()
    agents = dict.fromkeys(filter(None, [rule.agent, *policy.sequence]))
    return rule.model_dump() | {
        "trigger": _trigger(settings, rule),
        "next": [cron.on_the_clock(moment, when.timezone).isoformat() for moment in times],
        "repo": f"{forge}:{repo}" if forge else None,
        "agents": [] if rule.command else list(agents),
        "access": "none" if rule.command else "reply" if rule.anyone else rule.access,
        "parallel": group_limit(settings, rule),
        "timeout_minutes": rule.timeout_minutes or policy.timeout_minutes,
    }


def _trigger(settings: Settings, rule: Rule) -> str:
    when = rule.when
    if when.cron:
        return f"cron {when.cron} ({when.timezone})"
    words = f"{', '.join(when.types) or 'any event'} from {when.source or 'any source'}"
    words += f", with the label {' or '.join(when.labels)}" if when.labels else ""
    words += f", to {' or '.join(when.assignees)}" if when.assignees else ""
    if when.source in settings.forges:
        words += ", by anyone" if rule.anyone else ", by an allowed user"
    return words
