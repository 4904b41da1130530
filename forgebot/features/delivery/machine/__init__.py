"""The only place that decides what happens in a delivery. No I/O, and no clock of its own."""

from dataclasses import dataclass

import msgspec

from forgebot.features.delivery import effects as fx
from forgebot.features.delivery import inputs, plans, progress, pull_record, status_comment, wording
from forgebot.features.delivery.inputs import Facts, Input
from forgebot.features.delivery.machine import merging, people, results, route
from forgebot.features.delivery.machine.step import Step
from forgebot.features.delivery.policy import FILE
from forgebot.features.delivery.state import (
    ASK_STAGES,
    RUN_STAGES,
    Delivery,
    PostReview,
    SetCommitStatus,
    WriteRecord,
)
from forgebot.model.effects import Say
from forgebot.model.wording import block, paragraphs
from forgebot.retry import backoff
from forgebot.services.findings.reviewer import Examined

BRIEF_SECONDS = 2
"""A stage that is over within this never reaches the status comment."""
_OWED_NAMES = {
    SetCommitStatus: "commit status",
    PostReview: "review",
    WriteRecord: "change to the description",
}


@dataclass(frozen=True)
class Decision:
    """The new state, its effects, a forge action to take now, and when to look again."""

    state: Delivery
    effects: list[fx.Effect]
    act: fx.Act | None
    look_at: float | None


def decide(state: Delivery, given: Input, facts: Facts) -> Decision:
    """Work out what one input does to a delivery. The given state is left unchanged."""
    step = Step(msgspec.json.decode(msgspec.json.encode(state), type=Delivery), facts)
    after, pause = step.state, 0.0
    _follow_questions(step)
    match given:
        case inputs.Sent():
            _sent(step, given)
        case inputs.RunChanged():
            results.run_changed(step, given)
        case inputs.Found(what=inputs.ForgeFailure(lasting=False) as failure):
            after.troubles += 1
            pause = max(failure.retry_after, backoff(after.troubles, 1, 120))
            if after.stage in ("inspecting", "checks"):
                after.remark = f"The forge does not answer: {failure.reason}"
        case _ if state.outcome:
            pass
        case inputs.Found() if given.turn == state.turn:
            after.troubles = 0
            _found(step, given.what)
        case inputs.RunEnded():
            results.ended(step, given)
        case inputs.Answered():
            people.answered(step, given)
        case inputs.Dismissed():
            people.dismissed(step, given)
        case inputs.Rejected():
            people.rejected(step, given.person, given.reason)
        case inputs.Stopped(starts_anew=True):
            people.replaced(step, given.person)
        case inputs.Stopped():
            people.stopped(step, given.person)
        case inputs.ReviewOnly():
            people.review_only(step)
        case inputs.Tick() if state.last_words is not None:
            results.conclude_work(step)
        case inputs.Tick() if state.stage == "inspecting" and facts.is_busy:
            after.remark = merging.BUSY
    _follow_questions(step)
    _warn_of_stall(step)
    is_milestone = after.turn != state.turn and after.stage in pull_record.STAGES
    if is_milestone and pull_record.is_wanted(after):
        after.owed.append(WriteRecord(pull_record.text(after, facts)))
    look_at = step.now + pause if pause else _next_look(step, given, after.turn != state.turn)
    is_of_a_run = isinstance(given, inputs.RunChanged)
    if is_of_a_run or not state.outcome:
        is_brief = is_of_a_run or after.stage in ("inspecting", *RUN_STAGES)
        delay = BRIEF_SECONDS if is_brief and after.turn else 0
        text = status_comment.text(after, facts)
        step.emit(Say(f"status:delivery-{after.id}", after.place, text, None, delay))
    return Decision(after, step.effects, step.act, look_at)


def _found(step: Step, observed: inputs.Observation) -> None:
    match observed:
        case inputs.HeadState():
            merging.is_overtaken(step, observed)
        case inputs.Inspection():
            route.inspected(step, observed)
        case inputs.Readiness():
            merging.ready(step, observed)
        case inputs.MergeTried():
            # Only the next look tells whether it is merged.
            step.state.remark = step.state.refusal = observed.refusal or ""
        case inputs.Deployment():
            merging.read_back(step, observed)
        case plans.CheckedPlan():
            results.planned(step, observed)
        case Examined():
            results.reviewed(step, observed)
        case inputs.UnreadableReview():
            results.not_reviewed(step, observed.flaw)
        case inputs.PlanFiled():
            step.state.plan_is_owed = False
            step.inspect()
        case inputs.PullOpened(pull):
            step.state.pull, step.state.pull_url = pull.place, pull.url
            step.emit(fx.JoinThread(pull.place))
            step.inspect()
        case inputs.Lapsed():
            people.lapsed(step, observed)
        case inputs.WrongPolicy():
            summary = f"A delivery needs a valid {FILE} on the default branch."
            step.fault(summary, wording.wrong_policy(observed.problem, observed.default_branch))
        case inputs.ForgeFailure() if step.state.stage in ASK_STAGES:
            step.state.troubles = 1
        case inputs.ForgeFailure():
            step.fault("The forge refused a request.", block(observed.reason))


def _sent(step: Step, sent: inputs.Sent) -> None:
    """Tick off something that was owed. A refusal holds nothing up: the summary has its facts."""
    step.state.owed.remove(sent.what)
    step.state.troubles = 0
    if sent.refusal:
        kind = _OWED_NAMES[type(sent.what)]
        text = paragraphs(f"The forge refused a {kind}.", block(sent.refusal))
        step.say(f"refused-{kind.replace(' ', '-')}", text)


def _follow_questions(step: Step) -> None:
    """Stop the stage's clock while an agent waits for a person, and restart it afterwards."""
    state = step.state
    if step.facts.agent_asks and state.stage in (*RUN_STAGES, "inspecting", "checks"):
        state.paused_at = state.paused_at or step.now
    elif state.paused_at:
        state.since, state.paused_at = state.since + step.now - state.paused_at, None


def _warn_of_stall(step: Step) -> None:
    state = step.state
    stalls_at = progress.stalls_at(state, step.facts.usual)
    if stalls_at and step.now >= stalls_at and not state.is_stalled:
        state.is_stalled = True
        timing = progress.timing(state, step.facts.usual, step.now)
        words = f"{progress.doing(state).capitalize()}. {timing} {state.remark}".strip()
        step.emit(fx.Notify(f"stall-{state.turn}", "Delivery may be stalled", words))


def _next_look(step: Step, given: Input, is_new_stage: bool) -> float | None:
    """Choose when the worker looks again: the longer nothing has changed, the less often."""
    state, age = step.state, step.now - step.state.since
    if state.owed or state.has_draft:
        return step.now
    if state.stage in ("ended", "unconfirmed"):
        return None
    if state.stage in RUN_STAGES and state.last_words is None:
        return None if state.is_stalled else progress.stalls_at(state, step.facts.usual)
    if state.stage in ASK_STAGES:
        return step.now + (min(max(age / 10, 3), 300) if state.is_watching or state.troubles else 0)
    if is_new_stage or isinstance(given, inputs.Sent | inputs.RunChanged):
        return step.now
    if isinstance(given, inputs.Found) and isinstance(given.what, inputs.MergeTried):
        return step.now + (backoff(state.merge_tries, 1, 30) if given.what.refusal else 0)
    return step.now + min(max(age / 10, 1), 60)
