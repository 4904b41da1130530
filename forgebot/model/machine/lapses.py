"""Holds back requests that have waited until they are checked again, and drops the lapsed ones.

The check comes when a request is about to reach an agent: before the launch of a session that has
its slot, or before the next prompt of a live one.
"""

from collections.abc import Sequence

from forgebot.access import basis
from forgebot.access.basis import Lapse
from forgebot.model import wording
from forgebot.model.inputs import Rechecked
from forgebot.model.machine import sessions, stalls
from forgebot.model.machine.step import Step
from forgebot.model.run_options import PLAIN, UNTUNED
from forgebot.model.state import Outcome, Request, Run
from forgebot.retry import backoff

MOST_NAMED = 10
STEER_RECHECK_SECONDS = 10


def _of_the_run(step: Step) -> list[Request]:
    """List the current run's requests, with a `/shell` that has not been opened yet."""
    run = step.state.run
    return [*step.state.joined, *([run.shell_request] if run and run.shell_request else [])]


def unchecked(step: Step) -> list[Request]:
    """List the current run's requests that no agent may be given before they are checked."""
    return [
        request
        for request in _of_the_run(step)
        if request.rests_on
        and not request.prompt
        and abs(step.now - request.checked_at) > basis.FRESH_SECONDS
    ]


def due(step: Step) -> list[Request]:
    """List the requests to check now, because nothing else keeps them from the agent."""
    run = step.state.run
    if run is None or run.session is None or (run.launched and run.phase != "working"):
        return []
    if step.state.in_flight:
        can_steer = run.attempt and step.facts.steers.get(run.attempt.agent)
        if not can_steer or abs(step.now - run.check_failed_at) < STEER_RECHECK_SECONDS:
            return []
    return unchecked(step)


def follow(step: Step) -> None:
    """Record, at the end of a decision, which requests wait and whom the run works for."""
    state, run = step.state, step.state.run
    for request in state.requests:
        is_on_its_way = request.joined and run is not None and run.phase == "starting"
        if not (request.prompt or is_on_its_way):
            request.checked_at = 0
    if run and run.shell_request and run.phase != "starting":
        run.shell_request.checked_at = 0
    if run and (given := [b for request in state.in_flight for b in request.rests_on]):
        run.askers = basis.rights_only([*run.askers, *given])
        if not run.options.isolated:
            state.askers = run.askers


def receive(step: Step, news: Rechecked) -> None:
    """Let the requests that still hold go ahead, and drop the others."""
    run = step.state.run
    if run is None or run.outcome or news.session != run.session:
        return
    if news.trouble:
        _could_not_check(step, run, news)
        return
    lapsed = []
    for request in _of_the_run(step):
        if request.id in news.lapses and not request.prompt:
            request.checked_at, request.issue_branch = news.at, None
            if lapse := news.lapses[request.id]:
                lapsed.append((request, lapse))
    if lapsed:
        _drop(step, run, lapsed)


def _could_not_check(step: Step, run: Run, news: Rechecked) -> None:
    """Wait for the forge without holding a slot, or fail if the repository is not allowed."""
    if step.state.in_flight:
        run.check_failed_at = step.now
    elif news.lasting:
        step.fail(run, step.state.joined, "The run could not be started.", news.trouble)
    elif news.stalled and not run.launched:
        stalls.stalled(step, run, news.trouble)
    elif not run.launched:
        sessions.delay(step, run, news.trouble)
    elif run.attempt:
        step.end_run(run, Outcome("done"))  # The requests open the next run, which waits.
    else:
        step.end_session(run, news.trouble)
        run.reason, run.not_before = news.trouble, step.now + backoff(run.sessions, 1, 30)


def _drop(step: Step, run: Run, lapsed: Sequence[tuple[Request, Lapse]]) -> None:
    requests = [request for request, _ in lapsed]
    for request, lapse in lapsed:
        name_dropped(step, run, request, f"Since it was made, {lapse.reason}.")
    # An edit of the status notifies nobody, and these authors still expect an answer.
    awaited = [(r, why) for r, why in lapsed if not (why.is_withdrawal or r.options.quiet)]
    if awaited:
        lines = [f"- {_named(r)}: {why.reason}." for r, why in awaited[:MOST_NAMED]]
        text = wording.paragraphs(
            "I did not start on the following, since things changed while it waited.",
            "\n".join(lines),
            f"If it is still wanted, an allowed user can ask `@{step.facts.handle}` in a new "
            "comment.",
        )
        step.say(f"lapsed:{requests[0].id}", [request.place for request, _ in awaited], text)
    summary = f"{basis.SINCE}{lapsed[0][1].reason}."
    # A command is settled when it is read, so only its shell is left to drop.
    step.settle([each for each in requests if each is not run.shell_request], "cancelled", summary)
    if run.shell_request in requests:
        run.shell_for = run.shell_request = None
    left = [request for request in step.state.joined if not request.options.steer_only]
    opener = next((request for request in requests if request.id == run.opener), None)
    # The others must not inherit the agent, model or rights that a dropped request chose.
    has_chosen = opener and (opener.agent or opener.tuning != UNTUNED or run.options != PLAIN)
    if left and not has_chosen:
        if opener:
            run.opener, run.requester = left[0].id, left[0].payer
    elif run.shell_for:
        return
    elif run.answered:
        step.end_run(run, Outcome("done"))
    elif run.is_unannounced:
        run.is_declined = True  # The thread never heard of this run, so it ends with no comment.
        step.end_run(run, Outcome("done", summary))
    else:
        step.end_run(run, Outcome("cancelled", summary))


def name_dropped(step: Step, run: Run, request: Request, why: str) -> None:
    """Name a request that will not run, in the timeline and in the run's status comment."""
    agent = f" for {request.agent}" if request.agent else ""
    words = f"Dropped the message from {request.author.login}{agent}. {why}"
    step.note("refusal", words, quoting=request.texts[0])
    if len(run.dropped) < MOST_NAMED:
        run.dropped.append(f"Dropped: {_named(request)}. {why}")
    elif len(run.dropped) == MOST_NAMED:
        run.dropped.append("More were dropped. The run's timeline names them all.")


def _named(request: Request) -> str:
    message = f"[the message]({request.url})" if request.url else "the message"
    agent = f" for {wording.code(request.agent)}" if request.agent else ""
    return f"{message} from {wording.code(request.author.login)}{agent}"
