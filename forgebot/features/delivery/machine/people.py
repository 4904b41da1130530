"""Applies people's answers and commands to a delivery."""

from forgebot.access.basis import SINCE
from forgebot.features.delivery import plans, progress, wording
from forgebot.features.delivery.inputs import Answered, Dismissed, Lapsed
from forgebot.features.delivery.machine import results
from forgebot.features.delivery.machine.step import OPTIONS, REVISE, Step
from forgebot.features.delivery.state import ASK_STAGES, Delivery, Outcome
from forgebot.model.wording import code, moment
from forgebot.services.questions.wording import excerpt

LONGEST_REASON = 1000
MOST_DECISIONS = 50


def answered(step: Step, answer: Answered) -> None:
    """Move on from a stage that asked a question, as its answer says."""
    state = step.state
    stage = next((each for each in ASK_STAGES if each == state.stage), None)
    if stage is None or answer.option not in OPTIONS[stage]:
        return
    step.complete()
    _note_decision(step, answer)
    if answer.option == OPTIONS[stage][-1]:
        rejected(step, answer.person, answer.remark)
        return
    if answer.option == REVISE:
        state.revision = answer.remark or "It was not accepted. Read the thread for the reasons."
    elif stage == "plan_approval":
        assert state.plan
        state.approved_plan, state.is_built = plans.digest(state.plan), False
    elif stage == "adoption":
        state.trusted_commit = state.commit
    elif stage == "decision":
        state.approved_by, state.voided = answer.person, ""
    elif stage in ("halted", "triage"):
        _grant_a_round(step, answer.person)
    state.merge_tries, state.answers[stage] = 0, answer.bases
    state.checks_due_at, state.refusal, state.may_lag = None, "", stage == "busy_base"
    # Leave to lag may come much later, so the commit is still verified one last time.
    state.base_moves = state.base_moves - 1 if state.may_lag else 0
    step.enter("readback" if state.merged_as else "inspecting")


def _note_decision(step: Step, answer: Answered) -> None:
    state = step.state
    about = f" at {wording.short(state.commit)}" if state.pull and state.commit else ""
    remark = f": {code(excerpt(answer.remark, 200))}" if answer.remark else ""
    line = (
        f"{moment(step.now)}, {progress.doing(state)}{about}. "
        f"{code(answer.person)} chose {answer.option}{remark}"
    )
    state.decisions = [*state.decisions, line][-MOST_DECISIONS:]


def lapsed(step: Step, lapse: Lapsed) -> None:
    """End a delivery whose request no longer holds, or ask again where only an answer does not."""
    state = step.state
    if lapse.answer is None:
        step.end("stopped", f"{SINCE}{lapse.reason}. {_fate(state)}.")
        return
    del state.answers[lapse.answer]
    words = f"The answer no longer counts: since it was given, {lapse.reason}."
    if lapse.answer == "decision":
        state.approved_by = None
    elif lapse.answer == "plan_approval" and state.approved_plan:
        state.approved_plan = None
    elif lapse.answer == "busy_base":
        state.may_lag = False
    elif lapse.answer == "adoption":
        state.trusted_commit = None
    else:
        step.fault(words)
        return
    step.say(f"lapsed-{state.turn}", words)
    step.inspect(words)


def rejected(step: Step, person: str, reason: str) -> None:
    _give_up(step, "rejected", person, reason)


def stopped(step: Step, person: str) -> None:
    _give_up(step, "stopped", person, "")


def replaced(step: Step, person: str) -> None:
    step.end("closed", f"It could not begin, and {code(person)} started a new one in its place.")


def _give_up(step: Step, outcome: Outcome, person: str, reason: str) -> None:
    state = step.state
    if state.merged_as:
        step.end("merged", f"{wording.short(state.merged_as)} is not confirmed live.")
        return
    why = f": {code(excerpt(reason, LONGEST_REASON))}" if reason else ""
    step.end(outcome, f"By {code(person)}{why}. {_fate(state)}.")


def _fate(state: Delivery) -> str:
    is_in_doubt = state.stage == "checks" and state.merge_tries
    return "The forge was asked to merge, and may have" if is_in_doubt else "Nothing was merged"


def _grant_a_round(step: Step, person: str) -> None:
    """Extend the budget by one fix, with its verification and its review."""
    state, budget = step.state, step.state.budget
    if step.is_overdue:
        budget.seconds_forgiven = budget.seconds
    if state.remark in (results.NOTHING_BUILT, results.NOTHING_CHANGED):
        state.is_built = False
    budget.reviews_granted = max(budget.reviews_granted, budget.reviews + 1)
    budget.failures_granted = max(budget.failures_granted, budget.failures)
    state.cleared_by = person
    verification = state.verification
    has_no_fix = state.fixed_commit == state.commit or state.is_foreign
    if has_no_fix and verification and not verification.passed:
        state.verification = None  # The test may be flaky.


def dismissed(step: Step, dismissal: Dismissed) -> None:
    state = step.state
    if state.review:
        step.set_review_status()
    if state.stage in ("triage", "halted"):
        step.inspect(f"{dismissal.person} dismissed {', '.join(dismissal.ids)}.")


def review_only(step: Step) -> None:
    state = step.state
    state.review_only = True
    if not state.merged_as and state.stage in (*ASK_STAGES, "checks"):
        step.inspect("Only a review is wanted now.")
