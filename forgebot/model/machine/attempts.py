"""Decides which agent works, what it is given, and what follows when it ends."""

import uuid
from collections.abc import Sequence

from forgebot.model import effects as fx
from forgebot.model import wording
from forgebot.model.machine import agent_choice, endings, limits, plain_replies, progress
from forgebot.model.machine.step import Step
from forgebot.model.state import Attempt, Handoff, Request, Run
from forgebot_agents import wire

HANDOFFS_KEPT = 3
ANSWERED_KEPT = 50


def choose_agent(step: Step, run: Run) -> str | None:
    """Return the run's first agent that can work, and record why earlier ones cannot."""
    for agent in run.sequence:
        cooldown = step.cooldowns.get(agent)
        if agent not in step.facts.steers:
            run.unlaunchable[agent] = "It is no longer configured."
        elif agent in step.facts.lacking:
            run.unlaunchable[agent] = wording.NOT_ON_HOST
        elif run.unlaunchable.get(agent) == wording.NOT_ON_HOST:
            del run.unlaunchable[agent]
        if agent in run.unlaunchable:
            run.skipped[agent] = wording.unlaunchable(run.unlaunchable[agent])
        elif cooldown and cooldown.until > step.now:
            run.skipped[agent] = wording.resting(agent, cooldown)
        else:
            run.skipped.pop(agent, None)
            return agent
    return None


def resume_time(step: Step, run: Run) -> float | None:
    """Return when the first resting agent is back, or None if none will come back by itself."""
    waiting = (agent for agent in run.sequence if agent not in run.unlaunchable)
    return min((step.cooldowns[agent].until for agent in waiting), default=None)


def fail_for_want_of_agents(step: Step, run: Run) -> None:
    reasons = "\n".join(f"{agent}: {detail}" for agent, detail in run.unlaunchable.items())
    step.fail(run, step.state.joined, "No agent could be started.", reasons)


def begin(step: Step, run: Run, session: str) -> None:
    """Start the next agent with the run's open requests, or end the session if none can work."""
    agent = choose_agent(step, run)
    if agent is None:
        if resume_time(step, run) is None:
            fail_for_want_of_agents(step, run)
        else:
            step.end_session(run, "No agent is available for now.")
        return
    picks = wording.tuning_words(agent_choice.left_over(step, run, agent))
    if picks and not run.handed_back:  # What a person said in a takeover is nowhere else.
        _forget_conversation(step, run, agent)
        run.notices.append(
            f"{wording.code(agent)} began a new conversation, since the last one would keep the "
            f"{picks} of an earlier request."
        )
    conversation = step.conversations.get(agent)
    requests = step.state.joined
    # After a takeover the conversation goes on, so what it already holds is not said again.
    known = agent if run.handed_back and conversation else None
    unheard = [request for request in requests if not known or request.heard_by != known]
    is_successor = run.agent not in (None, agent)
    brief = fx.Brief(
        _hand_over(run, requests),
        _excerpts(unheard),
        tuple(run.handoffs),
        run.handed_back or (is_successor and bool(run.held_by)),
        tuple(text for text, by in run.answered.items() if by != agent),
        step.state.has_moved and not run.options.isolated,
        run.budget.remark,
    )
    run.budget.remark = None
    if not run.options.isolated:
        step.state.has_moved = False
    run.attempts += 1
    progress.restart(run, step.now)
    run.first_prompt_at = run.first_prompt_at or step.now
    run.attempt = Attempt(number=run.attempts, agent=agent, resumed=conversation is not None)
    run.agent, run.handed_back = agent, False
    if conversation:
        run.conversations[agent] = conversation
    run.sequence = list(dict.fromkeys([agent, *run.sequence]))
    step.emit(fx.StartAttempt(session, run.id, run.attempts, agent, conversation, brief))
    step.note("attempt", f"{agent} {'resumes its conversation' if conversation else 'starts'}")


def deliver(step: Step, run: Run, session: str, requests: Sequence[Request]) -> None:
    """Send more requests to the agent at work."""
    brief = fx.Brief(_hand_over(run, requests), _excerpts(requests))
    step.emit(fx.Steer(session, run.attempts, brief))


def _hand_over(run: Run, requests: Sequence[Request]) -> str:
    """Mark requests as sent in a new prompt, and return its id."""
    run.prompts += 1
    run.work.expect_changes()
    prompt_id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{run.id}/{run.prompts}"))
    for request in requests:
        request.prompt = prompt_id
        if request.id != run.opener and request.author.login not in run.steered_by:
            run.steered_by.append(request.author.login)
    return prompt_id


def _excerpts(requests: Sequence[Request]) -> tuple[fx.Excerpt, ...]:
    return tuple(
        fx.Excerpt(r.texts, r.id not in r.texts, r.crashes > 0, r.is_plain_reply) for r in requests
    )


def turn_completed(step: Step, run: Run, attempt: Attempt, turn: wire.TurnCompleted) -> None:
    """Post the agent's answer, and mark the requests of that turn as done."""
    if run.work.reminder in turn.prompts:
        endings.reminder_answered(step, run, turn)
    in_turn = (request for request in step.state.in_flight if request.prompt in turn.prompts)
    requests = [request for request in in_turn if request.held_answer is None]
    if not requests:
        return
    places = [
        request.place for request in requests if not (request.answered or request.options.quiet)
    ]
    answer, declines = turn.answer.strip(), False
    if any(request.is_plain_reply for request in requests):
        answer, declines = plain_replies.read_answer(answer)
    is_optional = all(r.is_plain_reply or r.options.steer_only for r in requests)
    if declines and is_optional and not any(request.answered for request in requests):
        step.decline(run, requests, answer)
        return
    run.is_unannounced = run.is_declined = False
    if places and not run.options.isolated:
        step.state.ended_with_question = wording.ends_in_question(answer)
    if answer:
        step.note("answer", answer)
    step.say(f"answer:{requests[0].id}", places, answer or wording.no_answer(attempt.agent))
    if answer and not places and any(r.answered and not r.options.quiet for r in requests):
        endings.keep_last_words(run, answer)
    endings.conclude(step, run, attempt, requests, answer)
    run.handoffs.clear()
    run.answered |= {text: attempt.agent for request in requests for text in request.texts}
    for text in list(run.answered)[1:-ANSWERED_KEPT]:
        del run.answered[text]
    cooldown = step.cooldowns.get(attempt.agent)
    if cooldown and cooldown.until <= step.now:
        step.set_cooldown(attempt.agent, None)


def ended(step: Step, run: Run, attempt: Attempt, end: wire.AttemptEnded) -> None:
    """Handle the end of an attempt: rest the agent, fall back, try again or fail."""
    state, agent, ending = step.state, attempt.agent, end.ending
    summary = f"{agent} {wording.ENDINGS[ending]}."
    step.note("attempt", f"{summary}\n{end.detail}".strip())
    step.settle_answered()
    in_turn, in_flight = state.in_turn, state.in_flight
    step.close_attempt(run, ending)
    # Handoffs are cleared with each answer, so this is about the requests in hand.
    overflowed_before = any((h.agent, h.ending) == (agent, "overflow") for h in run.handoffs)
    if (end.account and ending != "launch") or ending == "overflow":
        run.handoffs.append(Handoff(agent=agent, ending=ending, account=end.account))
        del run.handoffs[:-HANDOFFS_KEPT]
    if ending == "launch":
        run.unlaunchable[agent] = end.detail
    elif ending in limits.FIRST_BACKOFF:
        before = step.cooldowns.get(agent)
        step.set_cooldown(agent, limits.cooldown(ending, end.reset_at, before, step.now))
    elif ending == "crash" and not attempt.took_a_prompt and agent in run.died_at_start:
        run.unlaunchable[agent] = f"It crashed twice as it started.\n{end.detail}".strip()
    elif ending == "crash":
        if not attempt.took_a_prompt:
            run.died_at_start.append(agent)
        crashed(step, run, in_flight, agent, end.detail)
    elif ending == "lost_conversation" and attempt.resumed:
        _forget_conversation(step, run, agent)
        run.forgetful.append(agent)
    elif ending == "overflow":
        _forget_conversation(step, run, agent)
        notice = f"{wording.code(agent)} {wording.ENDINGS[ending]}, and began a new conversation."
        if in_turn and overflowed_before:
            step.fail(run, in_turn, f"{summary} A new conversation did not help.", end.detail)
        elif in_turn and notice not in run.notices:
            run.notices.append(notice)
    elif in_turn and end.limit:
        step.fail(run, in_turn, wording.killed_at(end.limit), end.detail)
    elif in_turn:
        step.fail(run, in_turn, summary, end.detail)


def _forget_conversation(step: Step, run: Run, agent: str) -> None:
    """Make the agent's next prompt the first of a new conversation. The workspace stays."""
    step.state.picks.pop(step.conversations.pop(agent, ""), None)
    run.conversations.pop(agent, None)
    run.answered = {text: "" if by == agent else by for text, by in run.answered.items()}


def crashed(step: Step, run: Run, requests: Sequence[Request], who: str, detail: str) -> None:
    """Give each request one more try after a crash, and fail those that have had it."""
    for request in requests:
        request.crashes += 1
    if hopeless := [request for request in requests if request.crashes > 1]:
        step.fail(run, hopeless, f"{who} crashed, and this was the second try.", detail)
