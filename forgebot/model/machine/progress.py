"""Keeps what the agent is doing, and paces the status comment's edits."""

from typing import TypeVar

from msgspec.structs import replace

from forgebot.model import wording
from forgebot.model.state import Run
from forgebot.model.work import Progress
from forgebot_agents import wire

EDIT_SECONDS = 30
LONGEST_LINE = 160
ITEMS_KEPT = 100
Number = TypeVar("Number", int, float)


def restart(run: Run, now: float) -> None:
    """Forget the activity so far, as a new attempt begins."""
    run.progress, run.progress_at = Progress(), now


def stepped(run: Run, event: wire.Stepped) -> None:
    """Note the agent's latest step, unless it keeps a checklist, which says more."""
    if not run.progress.latest.checklist:
        run.progress.latest = replace(run.progress.latest, step=_line(event.text))


def listed(run: Run, event: wire.Checklist) -> None:
    """Note the agent's checklist, which replaces its earlier one."""
    items = ((item.state, _line(item.text)) for item in event.items[:ITEMS_KEPT])
    checklist = tuple((state, text) for state, text in items if text)
    run.progress.latest = replace(run.progress.latest, checklist=checklist)


def _line(text: str) -> str:
    return " ".join(wording.clipped(text, LONGEST_LINE).split())


def due_at(run: Run) -> float | None:
    """Return when the status comment may show newer activity, or None if there is none."""
    if run.attempt is None or run.progress.latest == run.progress.shown:
        return None
    return (run.progress_at or 0) + EDIT_SECONDS


def show_if_due(run: Run, now: float) -> None:
    if (due := due_at(run)) is not None and now >= due:
        run.progress.shown, run.progress_at = run.progress.latest, now


def add(total: Number | None, more: Number | None) -> Number | None:
    """Add to a total in which None means unknown, leaving out a figure too odd to be true."""
    if more is None or not 0 <= more < 2**40:
        return total
    return more if total is None else total + more
