"""Moves a thread on after its inputs have been applied: queueing, starting and timing out."""

import msgspec

from forgebot.model import effects as fx
from forgebot.model import wording
from forgebot.model.machine import (
    attempts,
    budget,
    command_runs,
    lapses,
    limits,
    messages,
    plain_replies,
    progress,
    sessions,
    stalls,
)
from forgebot.model.machine.step import Step
from forgebot.model.state import Outcome, Run
from forgebot.spans import DAY
from forgebot_agents import wire

QUEUE_CHECK_SECONDS = 60


def follow_clock(step: Step) -> None:
    """Shift the run's times by any change of the system clock, so that timeouts are unaffected."""
    run, epoch = step.state.run, step.facts.epoch
    if run is None:
        return
    jump = epoch.jump_since(run.epoch)
    if jump or epoch.boot != run.epoch.boot:
        run.epoch = epoch
    # A limit's reset and a day's end are dates, where the rest are spans of time.
    spans = ["opened_at", "started_at", "first_prompt_at", "progress_at", "deadline", "kill_at"]
    for name in spans if run.phase == "waiting" else [*spans, "not_before"]:
        if (moment := getattr(run, name)) is not None:
            setattr(run, name, moment + jump)


def advance(step: Step) -> None:
    """Make moves until nothing changes, since one move can make way for the next."""
    before = None
    while (now := msgspec.json.encode(step.state)) != before:
        before, step.wants_slot = now, False
        messages.enlist(step)
        if step.state.run:
            plain_replies.announce_if_due(step.state, step.state.run, step.now)
            progress.show_if_due(step.state.run, step.now)
            _move(step, step.state.run)


def _move(step: Step, run: Run) -> None:
    is_between_agents = run.attempt is None and run.phase != "held"
    if is_between_agents and all(request.options.steer_only for request in step.state.joined):
        step.drop_steer_only()  # No agent is started, or waited for, for these alone.
    if run.deadline is not None and step.now >= run.deadline:
        allowed = wording.duration(step.seconds_allowed(run.options))
        step.fail(run, step.state.in_turn or step.state.joined, f"It timed out after {allowed}.")
    elif run.session is None:
        _seek_session(step, run)
    elif run.phase == "working":
        _work(step, run, run.session)
    elif run.kill_at is not None and step.now >= run.kill_at and not run.revoked:
        run.revoked = True
        step.emit(fx.Revoke(run.session))


def next_look(step: Step) -> float | None:
    """Return when the thread needs another decision even if no input arrives."""
    run = step.state.run
    if run is None:
        return None
    times = _next_move(step, run), plain_replies.announce_at(run), progress.due_at(run)
    return min((at for at in times if at is not None), default=None)


def _next_move(step: Step, run: Run) -> float | None:
    if run.session is None:
        return run.not_before or step.now + QUEUE_CHECK_SECONDS
    # A launch or a kill is owed, and must be repeated if the gateway dies before it is made.
    return step.now if run.revoked or not run.launched else run.deadline or run.kill_at


def _seek_session(step: Step, run: Run) -> None:
    """Claim a slot for a run that has no session, or record why it must wait."""
    facts = step.facts
    if not (step.state.joined or run.shell_for):
        step.end_run(run, Outcome("done"))
        return
    if run.phase == "queued" and run.not_before and run.not_before > step.now:
        return
    if not (run.shell_for or run.options.commands) and _must_wait(step, run):
        return
    if stalls.must_wait(step, run):
        return
    if run.phase == "waiting":
        run.unlaunchable.clear()
    run.phase, run.not_before = "queued", None
    if facts.hold:
        run.reason = facts.hold
    elif not facts.has_slot:
        run.reason, step.wants_slot = wording.NO_SLOT, True
    else:
        run.sessions += 1
        run.session = run.id if run.sessions == 1 else f"{run.id}.{run.sessions}"
        run.phase, run.reason = "starting", None
        step.start_clock(run)
        stalls.begin_checkout(step, run)
        step.emit(fx.ClaimSlot(run.session, run.id, facts.host))


def _must_wait(step: Step, run: Run) -> bool:
    """Make the run wait or fail if a daily cap is reached or no agent can work, and say if so."""
    if budget.must_wait(step, run):
        return True
    if run.started_at is None:
        authors = [r.payer for r in step.state.joined if not r.options.steer_only]
        caps = [limits.spent_cap(step.facts, author.id) for author in authors]
        if None not in caps:
            tomorrow = limits.start_of_day(step.now) + DAY
            _wait(run, f"The daily cap of {caps[0]} is reached.", tomorrow)
            return True
        run.requester = authors[caps.index(None)]
    if attempts.choose_agent(step, run):
        return False
    if (resumes_at := attempts.resume_time(step, run)) is None:
        attempts.fail_for_want_of_agents(step, run)
    else:
        endings = {step.cooldowns[a].ending for a in run.sequence if a not in run.unlaunchable}
        # A limit passes by itself. A login does not.
        promise = "It is tried again" if endings == {"login"} else "Work resumes"
        _wait(run, wording.no_agent(run.skipped), resumes_at, promise)
    return True


def _wait(run: Run, reason: str, until: float, promise: str = "Work resumes") -> None:
    run.phase, run.not_before = "waiting", until
    run.reason = f"{reason} {promise} at {wording.moment(until)}."


def _work(step: Step, run: Run, session: str) -> None:
    """Give a prepared session its next piece of work, or end the run if there is none."""
    state = step.state
    pending = [request for request in state.joined if not request.prompt]
    if run.shell_request in lapses.unchecked(step):
        pass  # The check's result comes as an input.
    elif run.shell_for:
        agent = min(run.sequence, key=lambda name: name in step.facts.lacking)
        conversation = step.conversations.get(agent)
        step.emit(fx.Instruct(session, wire.OpenShell(agent=agent, conversation=conversation)))
        run.agent = agent
        sessions.hold(step, run, run.shell_for)
    elif not state.joined:
        step.end_run(run, Outcome("done"))
    elif budget.is_used_up(step, run):
        budget.stop(step, run)
    elif lapses.unchecked(step):
        pass  # The check's result comes as an input.
    elif run.options.commands:
        command_runs.begin(step, run, session)
    elif run.attempt is None:
        attempts.begin(step, run, session)
    elif not state.in_flight and step.facts.contended:
        # Between turns a busy thread goes to the back of the queue, so that others get a slot.
        step.end_run(run, Outcome("done"))
    elif pending and (not state.in_flight or step.facts.steers.get(run.attempt.agent)):
        attempts.deliver(step, run, session, pending)
