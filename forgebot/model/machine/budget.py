"""Counts what a run spends, and holds it at `max_usd_per_run` until a person allows more.

The run gives up its session but keeps its requests, so whoever waits for their result just waits.
"""

from forgebot.model import effects as fx
from forgebot.model import wording, work_wording
from forgebot.model.inputs import SpendingDecided
from forgebot.model.machine import limits
from forgebot.model.machine.progress import add
from forgebot.model.machine.step import Step
from forgebot.model.state import Outcome, Request, Run
from forgebot.spans import DAY
from forgebot_agents import wire

MOST_UNPRICED_NAMED = 3
WAITS_FOR_AN_ANSWER = "It has reached its spending limit, and has asked whether to go on."
ANSWER_FIRST = "This waits until someone answers whether the run may spend more."


def count(step: Step, run: Run, event: wire.Spent) -> None:
    """Add a report to its attempt. The turn's own figures replace any interim ones."""
    interim = run.budget.interim
    if not event.is_interim:
        interim.pop(event.attempt, None)
        _book(step, run, event.attempt, event.usage)
        _note_if_unpriced(step, run, event.usage)
    elif 0 < event.attempt <= run.attempts:
        interim[event.attempt] = _sum(interim.get(event.attempt, wire.Usage()), event.usage)


def keep_interim(step: Step, run: Run) -> None:
    """Count the interim figures for good, since their session has ended without better ones."""
    while run.budget.interim:
        _book(step, run, *run.budget.interim.popitem())


def is_used_up(step: Step, run: Run) -> bool:
    """Tell whether the run, with all of its attempts, has spent its allowance."""
    allowance = step.facts.policy.max_usd_per_run
    return allowance is not None and _spent(run) >= run.budget.approved + allowance


def stop(step: Step, run: Run) -> None:
    """End the session. The attempt stays open meanwhile, in case its answer is on its way."""
    step.note("attempt", "The run has reached its spending limit")
    step.end_session(run, "The run has reached its spending limit.")


def must_wait(step: Step, run: Run) -> bool:
    """Make a run without a session wait for an answer, if it needs one, and say if so."""
    budget = run.budget
    if not is_used_up(step, run):
        budget.is_asking = False
        return budget.remark is not None and _waits_for_tomorrow(step, run)
    if not budget.is_asking:
        budget.is_asking = budget.has_asked = True
        step.emit(fx.AskToSpend(run, _question(step, run)))
    run.phase, run.reason, run.not_before = "waiting", WAITS_FOR_AN_ANSWER, None
    run.skipped.clear()  # Others would take it for a wait on these agents.
    return True


def decided(step: Step, answer: SpendingDecided) -> None:
    """Give the run a further allowance, or cancel it."""
    run = step.state.run
    if not (run and run.id == answer.run_id and run.budget.is_asking) or run.outcome:
        return
    run.budget.is_asking = False
    if answer.allows:
        run.budget.approved, run.budget.remark = _spent(run), answer.remark
    else:
        step.settle(step.state.joined, "cancelled")
        summary = f"It reached its spending limit, and {answer.person} allowed no more."
        step.end_run(run, Outcome("cancelled", summary))


def say_it_waits(step: Step, run: Run, request: Request) -> None:
    """Tell the author of a new request why nothing happens, if the run waits for an answer."""
    if run.budget.is_asking and request.url and not request.is_plain_reply:
        step.say(f"reply:{request.id}", [request.place], ANSWER_FIRST)


def _waits_for_tomorrow(step: Step, run: Run) -> bool:
    """Keep a further allowance from getting around the daily dollar caps."""
    if cap := limits.spent_cap(step.facts, run.requester.id, counts_runs=False):
        run.phase, run.not_before = "waiting", limits.start_of_day(step.now) + DAY
        resumes = wording.moment(run.not_before)
        run.reason = f"The daily cap of {cap} is reached. Work resumes at {resumes}."
    return cap is not None


def _question(step: Step, run: Run) -> str:
    more = work_wording.dollars(step.facts.policy.max_usd_per_run or 0)
    so_far = work_wording.cost((run.usage or {}).values())
    kept = "conversation is" if run.options.isolated else "workspace and conversation are"
    return wording.paragraphs(
        f"May this run spend another {more}?",
        f"It was stopped at its limit, `max_usd_per_run`. So far: {so_far}.",
        f"Its {kept} kept. `Yes` goes on from there, and `No` cancels the request.",
    )


def _spent(run: Run) -> float:
    usages = (*(run.usage or {}).values(), *run.budget.interim.values())
    return sum(usage.cost_usd or 0 for usage in usages)


def _book(step: Step, run: Run, attempt: int, usage: wire.Usage) -> None:
    step.emit(fx.AddUsage(run.id, attempt, usage))
    if run.usage is not None and 0 < attempt <= run.attempts:
        run.usage[attempt] = _sum(run.usage.get(attempt, wire.Usage()), usage)


def _sum(total: wire.Usage, more: wire.Usage) -> wire.Usage:
    return wire.Usage(
        input_tokens=add(total.input_tokens, more.input_tokens),
        output_tokens=add(total.output_tokens, more.output_tokens),
        cost_usd=add(total.cost_usd, more.cost_usd),
        estimated_usd=add(total.estimated_usd, more.estimated_usd),
    )


def _note_if_unpriced(step: Step, run: Run, usage: wire.Usage) -> None:
    """Say in the status comment that a dollar cap is set but cannot see this model."""
    policy, named = step.facts.policy, run.budget.unpriced
    has_cap = policy.max_usd_per_run or policy.daily_usd_per_user or policy.daily_usd_per_repo
    if not (has_cap and usage.model and usage.cost_usd is None):
        return
    if usage.model not in named and len(named) < MOST_UNPRICED_NAMED:
        named.append(usage.model)
        model = wording.code(usage.model)
        run.notices.append(f"No price is known for {model}, so no dollar cap counts its tokens.")
