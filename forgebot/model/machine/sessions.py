"""Applies the news from a run's session: its launch, its runner's events and its end."""

from forgebot.model import effects as fx
from forgebot.model import inputs, wording
from forgebot.model.machine import (
    agent_choice,
    attempts,
    budget,
    command_runs,
    endings,
    progress,
    stalls,
)
from forgebot.model.machine.step import Step
from forgebot.model.state import Outcome, Run
from forgebot.retry import backoff
from forgebot_agents import wire

AttemptEvent = wire.Taken | wire.Stepped | wire.Checklist | wire.TurnCompleted | wire.AttemptEnded

STARTS_TRIED = 2
FALSE_START_SECONDS = 3
_PREPARATION_FAILURES = {
    "sandbox": "The sandbox could not be set up, so no agent was started.",
    "checkout": "The checkout failed.",
    "setup": "The repository's setup command failed.",
}


def receive(step: Step, news: inputs.SessionInput) -> None:
    """Apply one input from a session. News from an earlier session is dropped, except a reply."""
    run = step.state.run
    if isinstance(news, inputs.Replied):
        _replied(step, news)
        return
    if isinstance(news, inputs.Pushed):
        step.state.has_only_talked = False
    if run is None or news.session != run.session:
        return
    match news:
        case inputs.Launched() | inputs.Reported(event=wire.Hello()):
            if isinstance(news, inputs.Reported):
                run.work.can_survey = news.event == wire.Hello(surveys=True)
            if not run.launched:
                run.launched, run.launch_delays = True, 0
                run.started_at = run.started_at or step.now
                if step.state.host not in (None, step.facts.host) and not step.facts.is_renamed:
                    _moved(step, run, news.session)
                step.state.host, step.state.last_session = step.facts.host, news.session
                step.emit(fx.MarkLaunched(news.session))
        case inputs.LaunchFailed() if not run.launched:
            _launch_failed(step, run, news)
        case inputs.SessionEnded():
            _session_ended(step, run, news)
        case inputs.Pushed():
            endings.pushed(step, run, news)
        case inputs.PullFound():
            run.work.pulls[news.number] = news.url
        case inputs.Reported():
            _reported(step, run, news)


def _moved(step: Step, run: Run, session: str) -> None:
    """Tell the thread that it has changed hosts, and forget the conversations on the old one."""
    state = step.state
    state.conversations.clear()
    run.conversations.clear()
    run.handoffs.clear()
    run.answered = dict.fromkeys(run.answered, "")
    state.has_moved = True
    old, new = state.host or "", step.facts.host
    text = wording.moved(old, step.facts.departure, new, is_return=new in state.hosts_left)
    state.hosts_left = sorted({*state.hosts_left, old} - {new})
    step.note("session", text)
    if run.options.embedded:
        run.notices.append(text)
    step.say(f"moved:{session}", [] if run.options.quiet else [run.place], text)


def _replied(step: Step, reply: inputs.Replied) -> None:
    run = step.state.run
    is_current = run is not None and run.session == reply.session
    requests = step.state.in_turn if is_current else []
    if reply.place:
        # Requests from elsewhere, such as the review as a whole, still get the final message.
        requests = [request for request in requests if request.place == reply.place]
    unanswered = [request for request in requests if not request.answered]
    places = [reply.place] if reply.place else [r.place for r in unanswered or requests[-1:]]
    step.say(f"reply:{reply.key}", places or [run.place if run else step.facts.home], reply.text)
    step.note("answer", reply.text)
    if run and is_current:
        run.is_unannounced = False
        step.state.ended_with_question = wording.ends_in_question(reply.text)
    for request in requests:
        request.answered = True


def _launch_failed(step: Step, run: Run, failure: inputs.LaunchFailed) -> None:
    if failure.lasting:
        step.fail(run, step.state.joined, "The run could not be started.", failure.reason)
    elif failure.stalled:
        stalls.stalled(step, run, failure.reason)
    else:
        delay(step, run, failure.reason)


def delay(step: Step, run: Run, reason: str) -> None:
    """Queue the run again after trouble that is not the request's, for as long as that lasts."""
    step.leave_session(run)
    run.launch_delays += 1
    run.reason, run.not_before = reason, step.now + backoff(run.launch_delays, 1, 30)


def _session_ended(step: Step, run: Run, end: inputs.SessionEnded) -> None:
    step.settle_answered()
    budget.keep_interim(step, run)
    if run.phase == "ending" and run.attempt:
        step.close_attempt(run, "budget")
    phase, in_flight = run.phase, step.state.in_flight
    if end.limit and phase != "ending":
        requests = step.state.in_turn or step.state.joined
        step.close_attempt(run, "limit")
        step.fail(run, requests, wording.killed_at(end.limit))
        if run.session:
            step.leave_session(run)
        return
    if phase == "starting" and end.with_bridge:
        delay(step, run, end.detail)
        return
    if phase == "starting" and not end.killed_by:
        _false_start(step, run, "The runner ended before it was ready.", end.detail)
        if run.session:
            step.leave_session(run)
        return
    if phase != "ending":
        step.note("session", f"The session was lost. {end.detail}".strip())
        step.close_attempt(run, "cancelled" if end.killed_by else "crash")
        if end.killed_by:
            step.settle(step.state.joined, "cancelled")
            step.end_run(run, Outcome("cancelled", f"Its session was killed by {end.killed_by}."))
        else:
            attempts.crashed(step, run, in_flight, "The session", end.detail)
    step.leave_session(run)


def _false_start(step: Step, run: Run, summary: str, detail: str) -> None:
    """Try once more after a session failed to prepare. That is free, since no agent has run."""
    run.false_starts += 1
    if run.false_starts >= STARTS_TRIED:
        step.fail(run, step.state.joined, summary, detail)
        return
    step.note("session", f"{summary}\n{detail}".strip())
    step.end_session(run, summary)
    run.reason = f"{summary} It will be tried again."
    run.not_before = step.now + FALSE_START_SECONDS


def _reported(step: Step, run: Run, news: inputs.Reported) -> None:
    state = step.state
    match event := news.event:
        case wire.Spent():
            budget.count(step, run, event)
        case wire.Surveyed():
            endings.surveyed(step, run, event)
        case wire.Conversing() if run.generation == state.generation:
            run.conversations[event.agent] = step.conversations[event.agent] = event.conversation
            if not run.options.isolated:
                state.last_agent = event.agent
                agent_choice.remember(step, run, event.agent, event.conversation)
        case wire.TurnCompleted():
            # Even as the session ends: a turn's last request may be the one that spent the budget.
            _from_attempt(step, run, event)
        case _ if run.phase == "ending":
            pass
        case wire.SettingUp():
            run.is_setting_up = True
            stalls.checked_out(step, run)
        case wire.Prepared() if run.phase == "starting":
            run.phase, run.commit, run.false_starts = "working", run.commit or event.head, 0
            stalls.checked_out(step, run)
            _prepared(step, run, event)
        case wire.PreparationFailed(stalled=True) if run.phase == "starting":
            stalls.stalled(step, run, event.detail)
        case wire.PreparationFailed(step="checkout") if run.phase == "starting":
            _false_start(step, run, _PREPARATION_FAILURES[event.step], event.detail)
        case wire.PreparationFailed():
            step.fail(run, state.joined, _PREPARATION_FAILURES[event.step], event.detail)
        case wire.Executed():
            command_runs.executed(step, run, event)
        case wire.TakenOver() if not run.options.commands:
            step.close_attempt(run, "takeover")
            hold(step, run, news.typist or "a person")
        case wire.HandedBack() if run.phase == "held":
            _handed_back(step, run, event)
        case _ if isinstance(event, AttemptEvent):
            _from_attempt(step, run, event)


def _prepared(step: Step, run: Run, event: wire.Prepared) -> None:
    """Remember the checkout's branch, the commits that it lacks, and its news for the thread."""
    # A throwaway checkout must not hide from the next run that the branch has changed.
    if event.branch and not (run.options.isolated and step.state.branch):
        step.state.branch = event.branch
    run.unseen_commits = tuple(dict.fromkeys((*run.unseen_commits, *event.unseen)))
    for notice in event.notice.splitlines():
        if notice not in run.notices:
            run.notices.append(notice)
            step.note("session", notice)


def _from_attempt(step: Step, run: Run, event: AttemptEvent) -> None:
    attempt = run.attempt
    if attempt is None or attempt.number != event.attempt:
        return
    match event:
        case wire.Taken():
            attempt.took_a_prompt = True
            for request in step.state.in_flight:
                if request.prompt == event.prompt:
                    request.taken, request.heard_by = True, attempt.agent
        case wire.Stepped():
            progress.stepped(run, event)
        case wire.Checklist():
            progress.listed(run, event)
        case wire.TurnCompleted():
            attempts.turn_completed(step, run, attempt, event)
        case wire.AttemptEnded():
            attempts.ended(step, run, attempt, event)


def hold(step: Step, run: Run, person: str) -> None:
    """Give a person the controls, which stops the run's timeout."""
    step.stop_clock(run)
    run.work.expect_changes()
    run.phase, run.holder = "held", person
    run.shell_for = run.shell_request = None
    if person not in run.held_by:
        run.held_by.append(person)
    step.note("takeover", f"{person} has the controls")


def _handed_back(step: Step, run: Run, event: wire.HandedBack) -> None:
    person, requests = run.holder, step.state.joined
    step.note("takeover", f"{person} left the controls: {event.choice}")
    run.phase, run.holder = "working", None
    if event.choice == "finish":
        step.settle(requests, "cancelled")
        step.end_run(run, Outcome("cancelled" if requests else "done", f"Finished by {person}."))
    else:
        run.handed_back = True
        step.start_clock(run)
