"""Writes a delivery's one status comment, which also holds the statuses of its runs."""

import textwrap

from forgebot.features.delivery import progress, wording
from forgebot.features.delivery.inputs import Facts
from forgebot.features.delivery.state import Delivery, RunStatus
from forgebot.model.wording import code, paragraphs

LONGEST_RUN_DETAIL = 3000


def text(state: Delivery, facts: Facts, now: float | None = None) -> str:
    """Write the status. With `now`, it says how long the stage has lasted instead of since when."""
    lead = wording.ending(state) if state.outcome else _standing(state, facts, now)
    said = wording.explanation(state)
    return paragraphs(
        lead,
        wording.record(state, facts),
        _runs(state),
        said and f"<details><summary>The agent's last message</summary>\n\n{said}\n\n</details>",
        f"<sub>Delivery {state.id}</sub>",
    )


def _standing(state: Delivery, facts: Facts, now: float | None) -> str:
    lead = f"🚚 **Delivery: {progress.doing(state)}.** Next to act: {progress.actor(state)}."
    timing = progress.timing(state, facts.usual, now)
    return paragraphs(f"{lead} {timing}", code(state.remark) if state.remark else "", state.voided)


def _runs(state: Delivery) -> str:
    if not state.run_statuses:
        return ""
    hidden = len(state.runs) - len(state.run_statuses)
    title = f"**Runs**, after {hidden} earlier:" if hidden else "**Runs**"
    return paragraphs(title, "\n".join(map(_run, state.run_statuses.values())))


def _run(status: RunStatus) -> str:
    """Fold a run's status into a list item: its headline and its foot, then what lies between."""
    headline, _, rest = status.text.partition("\n\n")
    detail, _, foot = rest.rpartition("\n\n")
    if len(detail) > LONGEST_RUN_DETAIL:
        detail = "More is in the run's history."
    lines = f"{status.label.capitalize()}: {headline} {foot}\n{detail}".rstrip()
    return "- " + textwrap.indent(lines, "  ").lstrip()
