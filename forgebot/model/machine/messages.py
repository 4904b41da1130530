"""Decides which messages a thread accepts, and which run each belongs to."""

from msgspec.structs import replace

from forgebot.model import effects as fx
from forgebot.model import wording
from forgebot.model.inputs import Message
from forgebot.model.machine import agent_choice, budget, plain_replies, thread_commands
from forgebot.model.machine.step import Step
from forgebot.model.run_options import PLAIN, UNTUNED
from forgebot.model.state import Request, Run

MAX_OPEN_REQUESTS = 200


def receive(step: Step, message: Message) -> None:
    """Ignore, refuse, obey or queue a new message."""
    state = step.state
    if any(request.id == message.id for request in state.requests):
        return
    if not _is_heard(step, message):
        step.emit(fx.Settle(message.id, "ignored", None, message.options))
        return
    if message.gist == "stop" and message.plugin_reply is None:
        message = replace(message, directive="stop")
    step.emit(fx.Settle(message.id, "open", None))
    place = message.place or (state.run.place if state.run else step.facts.home)
    if message.remark:
        step.emit(fx.React(message.id, place, message.remark))
    _count(step, message)
    is_fix_round = message.origin in ("check", "conflict")
    request = Request(
        id=message.id,
        texts=(message.id,),
        author=message.author,
        place=place,
        url=message.url,
        agent=message.agent,
        head=message.head,
        issue_branch=message.issue_branch,
        options=message.options,
        follows=message.follows,
        bases=(*message.bases, *(state.askers if is_fix_round else ())),
        checked_at=0 if message.has_waited or is_fix_round else step.now,
        stray_option=message.stray_option,
        is_plain_reply=not (message.addressed or message.agent or message.tuning != UNTUNED),
        typed_in=step.run_id if message.origin == "terminal" else None,
    )
    if message.plugin_reply is not None:
        step.say(
            f"reply:{message.id}", [place] if message.plugin_reply else [], message.plugin_reply
        )
        commands = {command.word: command for command in step.facts.plugin_commands}
        if (command := commands.get(message.directive or "")) and not command.invites_replies:
            state.muted = state.muted and not message.remark
        elif message.directive and message.remark:
            _note_address(step, message)
        step.note("command", f"From {message.author.login}:", quoting=message.id)
        step.emit(fx.Settle(message.id, "done", None))
        return
    if message.overtaken:
        step.say(f"reply:{message.id}", [place], wording.overtaken(message.url))
        step.note("refusal", "Dropped a message from before a stop.", quoting=message.id)
        step.emit(fx.Settle(message.id, "cancelled", None, message.options))
        return
    if refusal := _refusal(step, message):
        step.say(f"reply:{message.id}", [place], refusal)
        step.note("refusal", refusal, quoting=message.id)
        step.emit(fx.Settle(message.id, "failed", None, message.options, refusal))
        return
    if message.directive in (None, "retry"):
        agent_choice.resolve(step, message, request)
    if message.directive:
        thread_commands.obey(step, message, request)
    else:
        state.requests.append(request)
        if state.run:
            budget.say_it_waits(step, state.run, request)
    if message.addressed and message.directive in (None, "retry") and not message.is_own:
        _note_address(step, message)
    enlist(step)


def _note_address(step: Step, message: Message) -> None:
    """Remember that the author has mentioned the bot, so that their plain replies count."""
    step.state.muted = False
    if message.author.id not in step.state.addressed_by:
        step.state.addressed_by.append(message.author.id)


def _is_heard(step: Step, message: Message) -> bool:
    """Decide whether a message counts at all. One that does not gets no reaction or reply."""
    state, policy = step.state, step.facts.policy
    if message.options.steer_only:
        run, earlier = state.run, message.follows
        is_live = run and earlier and run.id == earlier.run_id and not run.outcome
        # They must leave room in the queue for people.
        return bool(is_live) and len(state.requests) < MAX_OPEN_REQUESTS // 2
    if message.origin == "check":
        # One past the cap is heard, so that the thread is told. The rest would only feed a loop.
        return not state.muted and state.fix_rounds <= policy.ci_fix_rounds
    if message.origin == "conflict":
        return not state.muted
    if message.origin == "program" and state.unattended > policy.max_unattended_runs:
        return False
    if message.plugin_reply is not None:
        return True
    is_courtesy = plain_replies.is_only_courtesy(state, message)
    return not is_courtesy and plain_replies.reaches_bot(state, policy, message)


def _count(step: Step, message: Message) -> None:
    """Count messages from programs in a row. One from a person resets the count."""
    state = step.state
    if message.origin in ("program", "check", "conflict"):
        state.unattended += 1
        state.fix_rounds += message.origin == "check"
    elif message.origin != "step" and not message.options.steer_only:
        state.unattended = state.fix_rounds = 0


def _refusal(step: Step, message: Message) -> str | None:
    """Return the reply that says why a message is refused, or None to accept it."""
    state, facts = step.state, step.facts
    if message.options.steer_only:
        return None
    if message.unproven:
        return wording.UNPROVEN_EDIT
    if message.origin == "check" and state.fix_rounds > facts.policy.ci_fix_rounds:
        return wording.checks_still_fail(facts.policy.ci_fix_rounds)
    if message.origin != "step" and state.unattended > facts.policy.max_unattended_runs:
        return wording.unattended_too_long(facts.policy.max_unattended_runs)
    if message.directive == "stop":
        return None  # No slip in an option may keep a run going.
    if message.agent is not None and message.agent not in facts.steers:
        return wording.unknown_agent(message.agent, facts.steers, facts.handle)
    if mistake := agent_choice.refusal(step, message):
        return mistake
    if len(state.requests) >= MAX_OPEN_REQUESTS and not message.directive:
        return wording.queue_full(MAX_OPEN_REQUESTS, facts.handle)
    return None


def enlist(step: Step) -> None:
    """Open a run if one is due, and add to it the requests that fit."""
    state = step.state
    if state.run is None and state.requests:
        step.open_run(state.requests[0])
    run = state.run
    # While a person has the controls, messages wait for what that person decides.
    if run is None or run.outcome or run.phase == "held":
        return
    for request in state.requests:
        if not request.joined and _fits(step, run, request):
            request.joined = True
            step.note("message", f"From {request.author.login}:", quoting=request.texts[0])
            if request.id == run.opener or run.phase == "waiting":
                agent_choice.adopt(run, request)
            agent_choice.say_stray(run, request)
        elif not request.joined and request.agent and request.options == PLAIN == run.options:
            agent_choice.say_it_goes_next(run, request)


def _fits(step: Step, run: Run, request: Request) -> bool:
    """Decide whether a request can join this run, or must wait for the next."""
    if request.id == run.opener:
        return True
    if run.options.commands:
        return False
    if request.goes_with == run.opener:
        return True
    if request.typed_in == run.id or (request.follows and request.follows.run_id == run.id):
        return True
    if run.options.isolated or request.options != PLAIN:
        return False
    # A request for another agent or model goes next, unless no agent is at work to be cut off.
    return run.phase == "waiting" or agent_choice.suits(step, run, request)
