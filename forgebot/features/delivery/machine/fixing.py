"""Hands a commit's faults to an agent, unless the loop has stopped getting anywhere."""

from forgebot.features.delivery import prompts, wording
from forgebot.features.delivery.inputs import Inspection
from forgebot.features.delivery.machine.step import Step
from forgebot.features.delivery.state import Delivery
from forgebot.model.run_options import RunOptions
from forgebot.model.wording import count


def begin(step: Step, seen: Inspection) -> None:
    """Start a fix, or ask a person first where the policy or a lack of progress calls for it."""
    state = step.state
    assert state.verification
    branch = state.head.branch if state.head else None
    if state.is_foreign or branch in (None, seen.default_branch):
        reason = "This branch is not the bot's to fix, so it waits for its author's next push."
        step.halt(reason, "only repeats a verification that failed")
    elif state.cleared_by is None and (concern := _concern(state)):
        step.halt(concern)
    elif state.cleared_by is None and state.rules.triage and state.verification.passed:
        step.ask("triage", wording.triage_question(state, step.facts))
    else:
        builder = state.builders[-1] if state.builders else state.agent
        step.run("fixing", prompts.fix(state), RunOptions(), builder)


def _concern(state: Delivery) -> str | None:
    """Say why another round of fixing should wait for a person, if it should."""
    verification, budget = state.verification, state.budget
    assert verification
    if state.fixed_commit == state.commit:
        return "The agent pushed no fix."
    if state.rules.guarded(verification.forbidden):
        return "This changes the rules for deliveries, which no delivery merges. A fix undoes that."
    if verification.forbidden and not state.task:
        return "This changes paths that are not allowed. A fix undoes those changes."
    if not verification.passed:
        allowed = max(state.rules.review_rounds, budget.failures_granted)
        failures = count(budget.failures, "time")
        return f"Verification has failed {failures}." if budget.failures > allowed else None
    blockers = state.blockers(state.review)
    if returned := [each.id for each in blockers if each.was_fixed]:
        return f"A fix did not hold: the reviewer found {', '.join(returned[:20])} again."
    earlier = [review for review in state.reviews if review != state.review]
    if earlier and 0 < (before := len(state.blockers(earlier[-1]))) < len(blockers):
        return f"The findings that block have grown from {before} to {len(blockers)}."
    return reviews_spent(state)


def reviews_spent(state: Delivery) -> str | None:
    """Say that the budget of reviews is used up, if it is."""
    budget = state.budget
    if budget.reviews < max(state.rules.review_rounds, budget.reviews_granted):
        return None
    return f"The budget of {count(budget.reviews, 'review')} is spent."
