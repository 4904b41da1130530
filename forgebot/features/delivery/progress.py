"""Where a delivery stands: its stage, who must act, and whether it is taking too long. No I/O."""

from collections.abc import Mapping

from forgebot.features.delivery.state import ASK_STAGES, Delivery, Stage
from forgebot.model.wording import duration, moment

STALL_FACTOR = 3
SHORTEST_STALL, STALL_WITH_NO_HISTORY = 600, 3600
PERSON = "a person"

_STAGES: dict[Stage, tuple[str, str]] = {
    "inspecting": ("choosing the next step", "the gateway"),
    "probing": ("probing the environment", "the runner"),
    "planning": ("planning", "the agent"),
    "plan_approval": ("the plan awaits approval", PERSON),
    "building": ("building", "the agent"),
    "adoption": ("a new commit from a fork awaits a look", PERSON),
    "verifying": ("verifying", "the runner"),
    "reviewing": ("reviewing", "the reviewer"),
    "triage": ("the findings await triage", PERSON),
    "fixing": ("fixing", "the agent"),
    "halted": ("halted", PERSON),
    "fault": ("held up", PERSON),
    "decision": ("awaiting the decision to merge", PERSON),
    "busy_base": ("approved, but the base keeps moving", PERSON),
    "checks": ("approved, and about to merge", "the forge"),
    "readback": ("merged, and not yet seen live", "the deployment"),
    "unconfirmed": ("merged, but not confirmed live", PERSON),
    "ended": ("ended", "nobody"),
}


def doing(state: Delivery) -> str:
    """Describe the current stage in a few words."""
    return _STAGES[state.stage][0] + (", and an agent has a question" if state.paused_at else "")


def actor(state: Delivery) -> str:
    """Name who must act next."""
    return PERSON if state.paused_at else _STAGES[state.stage][1]


def stalls_at(state: Delivery, usual: Mapping[str, float]) -> float | None:
    """Return the time at which the stage counts as stalled, or None while it waits for people."""
    if state.paused_at or state.stage in (*ASK_STAGES, "ended"):
        return None
    if state.stage not in usual:
        return state.since + STALL_WITH_NO_HISTORY
    return state.since + max(STALL_FACTOR * usual[state.stage], SHORTEST_STALL)


def timing(state: Delivery, usual: Mapping[str, float], now: float | None = None) -> str:
    """Say how long the stage has lasted, and how long it usually takes if that is known.

    Without `now` it gives the start time instead, which stays true in a comment.
    """
    lead = f"Since {moment(state.since)}" if now is None else f"For {duration(now - state.since)}"
    known = usual.get(state.stage)
    compared = "" if known is None else f"; usually {duration(known)} here"
    return f"{lead}{compared}." + (" It may be stalled." if state.is_stalled else "")
