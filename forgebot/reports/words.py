"""Puts figures and times into words, for the page and the commands alike."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from forgebot.spans import DAY

UNKNOWN = "unknown"
_BYTES = ((10**9, "GB"), (10**6, "MB"), (1000, "kB"), (1, "B"))
_UNITS = ((DAY, "d"), (3600, "h"), (60, "min"), (1, "s"))


def amount(number: float | None) -> str:
    """Shorten a count, as in `1.2k`."""
    if number is None:
        return UNKNOWN
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.99995:
            return f"{number / size:.1f}".removesuffix(".0") + letter
    return str(number)


def tokens(spent: Mapping[str, Any]) -> str:
    known = [spent[key] for key in ("input_tokens", "output_tokens") if spent[key] is not None]
    if not known:
        return UNKNOWN
    return _floor(len(known) < 2 or spent.get("attempts_without_tokens")) + amount(sum(known))


def cost(spent: Mapping[str, Any]) -> str:
    if (usd := spent["cost_usd"]) is None:
        return UNKNOWN
    digits = 4 if 0 < usd < 0.01 else 2
    mark = " (estimate)" if spent.get("estimated_usd") else ""
    return f"{_floor(spent.get('attempts_without_cost'))}${usd:,.{digits}f}{mark}"


def traffic(host: Mapping[str, Any]) -> str:
    """Describe what a run exchanged with a host, as in `1.2 kB sent, 3 MB received`."""
    parts = [f"{_size(host[way])} {way}" for way in ("sent", "received") if host["connections"]]
    if refusals := host["refusals"]:
        parts.append("blocked once" if refusals == 1 else f"blocked {refusals:,} times")
    return ", ".join(parts)


def _size(count: int) -> str:
    size, unit = next(each for each in _BYTES if count >= each[0] or each[0] == 1)
    return f"{count / size:.1f}".removesuffix(".0") + f" {unit}"


def _floor(is_partial: object) -> str:
    """Return the sign that marks a figure as a lower bound, if it is partial."""
    return "≥ " if is_partial else ""


def span(seconds: float) -> str:
    """Write a duration in its two largest units, as in `2 h 5 min`."""
    rest = max(0, round(seconds))
    parts: list[str] = []
    for size, unit in _UNITS:
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0 s"


def relative(timestamp: float | None, now: float) -> str:
    """Write a time as `5 min ago` or `in 2 h`."""
    if timestamp is None:
        return "never"
    if timestamp > now + 1:
        return f"in {span(timestamp - now)}"
    if now - timestamp < 10:
        return "just now"
    size, unit = next((size, unit) for size, unit in _UNITS if now - timestamp >= size)
    return f"{int((now - timestamp) // size)} {unit} ago"


def took(stretch: Mapping[str, Any], now: float) -> str:
    """Write how long a run or an attempt lasted, or has lasted so far."""
    started = stretch["started_at"]
    return "" if started is None else span((stretch["ended_at"] or now) - started)


def clock(timestamp: float, pattern: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime(pattern)


def entries(timeline: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """Split each timeline entry into a `label`, a `lead` line and a `body`, without repeats."""
    last_state = last_text = None
    waits: set[str] = set()
    for entry in timeline:
        label, text = entry["kind"], entry["text"]
        lead, _, body = text.partition("\n")
        if label == "state":
            # A change of agent is noted as the same state again, and so is each try in an outage.
            if text == last_state or text in waits:
                continue
            waits = waits | {text} if text.startswith("queued") else set()
            last_state = text
            label, _, lead = lead.partition(" ")
            lead = lead and f"· {lead}"
        elif label == "failure" and text == last_text:
            continue  # The attempt that failed has just said it.
        elif label == "answer":
            lead, body = "", text
        elif label == "message":
            lead = lead.replace("From ", "from ", 1).removesuffix(":")
        last_text = text
        yield {**entry, "label": label, "lead": lead.rstrip("\r"), "body": body}


def worth_showing(agent: Mapping[str, Any]) -> bool:
    """Tell whether an agent is in use here. Few installations use every built-in one."""
    return bool(agent["configured"] or agent["running"] or agent["cooldown_until"])
