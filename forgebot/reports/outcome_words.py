"""Puts a row of outcomes into words, for the page and `forgebot outcomes` alike."""

from collections.abc import Mapping
from typing import Any

from forgebot.reports import words

NOTHING = "-"


def of(row: Mapping[str, Any]) -> dict[str, str]:
    """Write a row's share of merges, its means, and what its closed pull requests cost."""
    merged, closed = row["merged"], row["closed"]
    shown = dict.fromkeys(("rate", "time", "rounds", "cost", "closed_cost"), NOTHING)
    if merged or closed:
        shown["rate"] = f"{merged / (merged + closed):.0%}"
    if merged:
        shown["time"] = words.span(row["seconds_to_merge"])
        shown["rounds"] = f"{row['rounds_per_merge']:.1f}"
        shown["cost"] = _cost(row["cost_per_merge_usd"], row["merged_spending"])
    if closed:
        shown["closed_cost"] = _cost(row["closed_spending"]["cost_usd"], row["closed_spending"])
    return shown


def _cost(usd: float | None, spent: Mapping[str, Any]) -> str:
    marks = {"attempts_without_cost": spent["incomplete"], "estimated_usd": spent["estimated"]}
    return words.cost({"cost_usd": usd, **marks})
