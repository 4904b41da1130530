"""The state machine, which alone decides what happens in a thread. No I/O, and no clock."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from forgebot.model.effects import Effect
from forgebot.model.facts import Facts
from forgebot.model.inputs import CaughtUp, Input, Message, Rechecked, SpendingDecided
from forgebot.model.machine import budget, lapses, messages, schedule, sessions
from forgebot.model.machine.step import Step
from forgebot.model.state import Request, ThreadState


@dataclass(frozen=True)
class Decision:
    """A thread's new state, the effects to write with it, and when to decide again."""

    state: ThreadState
    effects: list[Effect]
    look_again_at: float | None
    wants_slot: bool
    to_check: list[Request]
    """Requests that have waited, and go no further until a `Rechecked` input names them."""


def decide(state: ThreadState, inputs: Iterable[Input], facts: Facts) -> Decision:
    """Apply the inputs to a copy of the state, and move the thread on as far as it can go."""
    # A copy, made many times as fast as `deepcopy` makes one.
    step = Step(msgspec.json.decode(msgspec.json.encode(state), type=ThreadState), facts)
    schedule.follow_clock(step)
    if step.state.run:
        step.state.run.plugin_lines = facts.plugin_lines
    for given in inputs:
        if isinstance(given, Message):
            messages.receive(step, given)
        elif isinstance(given, CaughtUp):
            step.drop_steer_only()
        elif isinstance(given, Rechecked):
            lapses.receive(step, given)
        elif isinstance(given, SpendingDecided):
            budget.decided(step, given)
        else:
            sessions.receive(step, given)
    schedule.advance(step)
    lapses.follow(step)
    if run := step.state.run:
        run.silence = facts.silence if run.launched and not run.outcome else None
        if run != state.run:
            step.publish(run)
    to_check = lapses.due(step)
    look_again_at = step.now if to_check else schedule.next_look(step)
    return Decision(step.state, step.effects, look_again_at, step.wants_slot, to_check)
