"""Finds out what a run has pushed and left, and asks its agent once to finish.

When an agent's last turn ends, its answer is posted but its requests stay open until git has been
asked. A delivery's next step therefore sees what the agent pushes after a reminder.
"""

import uuid
from collections.abc import Sequence

from msgspec.structs import replace

from forgebot.model import effects as fx
from forgebot.model import inputs, wording, work_wording
from forgebot.model.machine import budget
from forgebot.model.machine.step import Step
from forgebot.model.state import Attempt, Request, Run
from forgebot_agents import wire

BRANCHES_KEPT = 50
REFUSALS_KEPT = 5
MESSAGES_KEPT = 3
LONGEST_MESSAGE = 8000


def pushed(step: Step, run: Run, news: inputs.Pushed) -> None:
    """Record a push that went through the gateway.

    One that succeeds clears earlier refusals, except those of tags, for which no branch makes up.
    """
    work = run.work
    pushes = {push.branch: push for push in work.pushes}
    for push in news.accepted:
        pushes[push.branch] = replace(push, old=pushes.get(push.branch, push).old)
        step.note("push", f"{push.branch} is at {push.new or 'its end: it was deleted'}")
    work.pushes = [push for push in pushes.values() if push.old != push.new][:BRANCHES_KEPT]
    if news.accepted:
        work.refused = [each for each in work.refused if each.ref.startswith("refs/tags/")]
        run.is_unannounced = work.is_surveyed = False
    for refusal in news.refused[:REFUSALS_KEPT]:
        step.note("push", f"Refused: {refusal.ref}\n{refusal.reason}")
        work.refused = [*(r for r in work.refused if r.ref != refusal.ref), refusal]
    del work.refused[:-REFUSALS_KEPT]


def keep_last_words(run: Run, answer: str) -> None:
    """Keep a final message for the status comment, since it is not posted."""
    run.work.last_words.append(wording.clipped(answer, LONGEST_MESSAGE))
    del run.work.last_words[:-MESSAGES_KEPT]


def conclude(
    step: Step, run: Run, attempt: Attempt, requests: Sequence[Request], answer: str
) -> None:
    """Mark answered requests as done, or first have the workspace surveyed."""
    for request in requests:
        request.held_answer, request.answered = answer, True
    may_remind = attempt.agent in step.facts.with_protocol and not run.work.reminder
    may_remind = may_remind and run.phase != "ending" and not budget.is_used_up(step, run)
    if may_remind and run.session and not _has_more_to_do(step) and (survey := step.survey(run)):
        step.emit(fx.Instruct(run.session, survey))
    else:
        step.settle_answered()


def reminder_answered(step: Step, run: Run, turn: wire.TurnCompleted) -> None:
    """End the requests that waited for the agent to finish, and keep what it said."""
    step.settle_answered()
    is_also_answer = any(request.prompt in turn.prompts for request in step.state.in_flight)
    if (answer := turn.answer.strip()) and not is_also_answer:
        step.note("answer", answer)
        run.work.explanation = wording.clipped(answer, LONGEST_MESSAGE)


def surveyed(step: Step, run: Run, survey: wire.Surveyed) -> None:
    """Record what git found, and remind the agent if it has left work behind."""
    work = run.work
    is_current = survey.number == work.awaited
    if is_current:
        work.awaited, work.is_surveyed = None, not survey.detail
        work.trouble = wording.clipped(survey.detail, 300)
    if is_current and work.is_surveyed:
        found = survey.left[: wire.MAX_LEFTOVERS]
        # A failed run's agent was never asked to finish, so its work falls to the next run.
        before = step.state.last_outcome
        inherits = before and before.result == "failed" and not run.is_declined
        told = () if inherits else step.state.told
        work.left = [each for each in found if each.mark not in told]
        work.left_earlier = [each for each in found if each.mark in told]
        work.marks, work.sizes = [each.mark for each in found], list(survey.sizes[:BRANCHES_KEPT])
        run.is_unannounced = run.is_unannounced and not work.left
    held = [request for request in step.state.requests if request.held_answer is not None]
    if work.awaited or any(request.prompt == work.reminder for request in held):
        return  # They wait for a later survey, or for the reminder's turn.
    is_owed = is_current and work.is_surveyed and work.left and not _has_more_to_do(step)
    if not (is_owed and held and run.session):
        step.settle_answered()
        return
    work.reminder = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{run.id}/reminder"))
    for request in held:
        request.prompt = work.reminder
    prompt = wire.Prompt(work.reminder, work_wording.reminder(work))
    step.emit(fx.Instruct(run.session, wire.Deliver(attempt=run.attempts, prompt=prompt)))
    step.note("attempt", f"{run.agent} is asked to finish or explain what is not pushed")
    work.expect_changes()


def _has_more_to_do(step: Step) -> bool:
    return any(request.held_answer is None for request in step.state.joined)
