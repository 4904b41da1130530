"""The built-in commands that people write in a thread, such as `@bot /stop`."""

from collections.abc import Callable, Iterable

from forgebot.model import effects as fx
from forgebot.model import status, wording
from forgebot.model.command_table import ThreadCommand, by_word
from forgebot.model.inputs import Message
from forgebot.model.machine import agent_choice, lapses, retries, stalls
from forgebot.model.machine.step import Step
from forgebot.model.state import Outcome, Request


def obey(step: Step, message: Message, request: Request) -> None:
    """Carry out a message's command and post the reply. An unknown command gets the help."""
    word = message.directive or ""
    command = BUILT_IN.get(word)
    reply: str | None
    if command is None:
        reply = _help(step, request, word)
    elif word == "reset" and message.shares_line:
        reply = wording.reset_or_task(step.facts.handle)
    else:
        reply = command.handler(step, request)
    if word == "stop" and message.url:
        reply = _as_one_stop(step, message, reply)
    if reply == wording.FORGOTTEN and message.words_follow:
        reply = wording.paragraphs(reply, wording.REST_IS_NO_TASK)
    if reply == wording.NOTHING_TO_STOP and message.is_event:
        reply = None
    step.note("command", f"/{word} from {message.author.login}")
    if reply and message.origin != "operator":
        step.say(f"reply:{message.id}", [request.place], reply)
    if all(each.id != request.id for each in step.state.requests):
        step.emit(fx.Settle(message.id, "done", None))


def _stop(step: Step, request: Request) -> str | None:
    state, run = step.state, step.state.run
    dropped = len(state.requests) + step.facts.stopped
    state.muted = True
    for each in state.requests:
        if run and each.id != run.opener and not (each.prompt or each.options.steer_only):
            lapses.name_dropped(step, run, each, "The thread was stopped before its turn.")
    step.settle(state.requests, "cancelled")
    if run and not run.outcome:
        if run.session and run.launched:
            step.emit(fx.EndWrites(run.session))
        step.end_run(run, Outcome("cancelled", f"Stopped by {request.author.login}."))
        if request.place == run.place:
            return None
        dropped = max(dropped, 1)
    return wording.STOPPED if dropped else wording.NOTHING_TO_STOP


def _as_one_stop(step: Step, message: Message, reply: str | None) -> str | None:
    """Keep a `/stop` that was obeyed ahead of its turn from saying that it found nothing."""
    state, early = step.state, step.state.stopped_early_by
    if message.origin == "operator":
        state.stopped_early_by = early if reply == wording.NOTHING_TO_STOP else message.url
    elif message.url == early or (early.endswith("#") and message.url.startswith(early)):
        state.stopped_early_by = ""
        return wording.STOPPED if reply == wording.NOTHING_TO_STOP else reply
    return reply


def _retry(step: Step, request: Request) -> str | None:
    state, run = step.state, step.state.run
    if run and run.phase == "waiting" and run.reason == wording.STALLED:
        stalls.end_rest(step)
        return wording.TRYING_CHECKOUT
    if run and run.phase == "waiting" and run.skipped:
        agent_choice.adopt(run, request)
        for agent in run.sequence:
            step.set_cooldown(agent, None)
        return wording.TRYING_NOW
    if state.requests:
        return wording.STILL_AT_WORK
    if state.last_request is None:
        return wording.NOTHING_TO_RETRY
    retries.repeat(step, request, state.last_request)
    return None


def _reset(step: Step, request: Request) -> str | None:
    state = step.state
    if state.requests or (state.run and not state.run.outcome):
        return wording.stop_before_reset(step.facts.handle)
    state.generation = max(state.generation + 1, state.least_number)
    state.conversations.clear()
    for host in filter(None, [state.host, *state.hosts_left]):
        step.emit(fx.DiscardWorkspace(host, state.generation))
    return wording.FORGOTTEN


def _shell(step: Step, request: Request) -> str | None:
    state = step.state
    run = state.run or step.open_run(request)
    if (run.options.isolated and not run.session) or run.options.commands:
        return wording.NO_SHELL_NOW
    if run.session and (run.phase != "starting" or run.outcome):
        return status.how_to_take_over(run, step.facts)
    run.shell_for, run.shell_request = request.author.login, request
    return None if request.place == run.place else wording.SHELL_OPENING


def _status(step: Step, request: Request) -> str | None:
    return status.on_request(step.state, step.facts)


def _help(step: Step, request: Request, unknown: str | None = None) -> str | None:
    return wording.commands(step.facts.handle, table(step.facts.plugin_commands), unknown)


BUILT_IN: dict[str, ThreadCommand[Callable[[Step, Request], str | None]]] = by_word(
    [
        ThreadCommand("status", "Says what is going on", _status),
        ThreadCommand("stop", "Ends the run and drops what is queued", _stop),
        ThreadCommand("retry", "Repeats the last request", _retry),
        ThreadCommand(
            "reset",
            "On a line of its own: forgets the conversation and the workspace, unpushed work too",
            _reset,
        ),
        ThreadCommand(
            "shell", "Opens the workspace and conversation in a terminal that you can join", _shell
        ),
        ThreadCommand("help", "Shows this list", _help),
    ]
)


def table(from_plugins: Iterable[ThreadCommand[object]]) -> dict[str, ThreadCommand[object]]:
    """Return every command by its word, in the order in which `/help` lists them."""
    *first, last = BUILT_IN.values()
    return by_word([*first, *from_plugins, last])
