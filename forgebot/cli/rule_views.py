"""Lays rules out for a terminal, and reads the times that people type."""

import math
import re
import shlex
from datetime import datetime, time, timedelta

from forgebot import spans
from forgebot.cli.output import Json, say, styled
from forgebot.errors import ForgebotError

_ACCESS = {
    "edit": "may push and open pull requests",
    "read": "read-only checkout; may comment, label and open issues",
    "reply": "read-only; may only reply and label",
    "none": "changes nothing on the forge; its output lines are events",
}


def moment_in(text: str, now: float) -> int:
    """Turn a span, a time of day or an ISO date into a timestamp.

    A time without a zone is read in this machine's zone.
    """
    text = text.strip()
    if span := spans.seconds(text):
        return math.ceil(now + span)
    try:
        if not re.fullmatch(r"\d?\d:\d\d", text):
            return math.ceil(datetime.fromisoformat(text).timestamp())
        today = datetime.combine(
            datetime.fromtimestamp(now).astimezone(), time.fromisoformat(text.zfill(5))
        )
        return int((today + timedelta(days=today.timestamp() <= now)).timestamp())
    except (ValueError, OverflowError):
        raise ForgebotError("--until takes 90m, 2d, 17:30, or 2031-05-01T09:00+02:00") from None


def until(moment: float | None) -> str:
    """Word the end of a pause, or return nothing if it has none."""
    return f" until {datetime.fromtimestamp(moment).astimezone():%F %T %Z}" if moment else ""


def explained(rules: list[Json]) -> None:
    """Print each rule as it takes effect."""
    if not rules:
        say("The config has no rules.")
    for rule in rules:
        say(styled(rule["name"], "bold"))
        for label, text in _facts(rule):
            if text:
                say(styled(f"  {label:9}", "dim"), text)


def _facts(rule: Json) -> list[tuple[str, str]]:
    times = (datetime.fromisoformat(moment) for moment in rule["next"])
    room = f"{rule['parallel']} at once" if rule["parallel"] else "all slots but one on each host"
    told = "questions, failures and successes" if rule["tell"] else "questions and failures"
    channels = "every channel" if rule["channels"] is None else ", ".join(rule["channels"])
    pause = rule.get("paused") or {}
    is_live = "waiting" in rule
    return [
        ("when", rule["trigger"]),
        *(("next", f"{moment:%a} {moment.isoformat(' ')}") for moment in times),
        ("repo", rule["repo"] or "none; it has a folder of its own"),
        ("command", shlex.join(rule["command"] or ())),
        ("emits", rule["emits"] or ""),
        ("prompt", rule["prompt"].strip()),
        ("skill", rule["skill"] or ""),
        ("agent", ", then ".join(rule["agents"])),
        ("access", f"{rule['access']}: {_ACCESS[rule['access']]}" if rule["repo"] else ""),
        ("resume", "the conversation on the same subject" * rule["resume"]),
        ("parallel", room + (f", in the group {rule['group']}" if rule["group"] else "")),
        ("timeout", f"{rule['timeout_minutes']:g} minutes"),
        ("tells", f"{told}, on {channels}" if channels else "no channel"),
        ("paused", f"by {pause['by']}{until(pause['until'])}. {pause['reason']}" if pause else ""),
        ("now", f"{rule['running']} running, {rule['waiting']} waiting" if is_live else ""),
        ("held", rule.get("error") or ""),
    ]


def rehearsed(rules: list[Json]) -> None:
    """Print what `emit --dry-run` would start."""
    for rule in rules:
        worker = shlex.join(rule["command"]) if rule["command"] else rule["agents"][0]
        where = f"{rule['repo']}, with access {rule['access']}" if rule["repo"] else "its folder"
        say(f"Would run {rule['name']}: {worker} in {where}")
    say("Nothing was sent." if rules else "No rule takes this event.")


def emitted(answer: Json) -> None:
    """Print which rules took an event."""
    if answer["duplicate"]:
        say(f"The id {answer['id']} has been seen before, so nothing starts.")
    else:
        say(f"Stored {answer['id']}. Taken by: {', '.join(answer['rules']) or 'no rule'}")
