"""Checks the agent, model and effort that a request asks for, and applies them to its run."""

from collections.abc import Sequence

from forgebot.model.facts import AgentMenu
from forgebot.model.inputs import Message
from forgebot.model.machine.step import Step
from forgebot.model.run_options import UNTUNED, Tuning
from forgebot.model.state import Request, Run
from forgebot.model.wording import code, tuning_words

ONLY_FOR_TASKS = "`--model` and `--effort` work only with a task, or with `/retry` of one."
NOTICES_KEPT = 10


def refusal(step: Step, message: Message) -> str | None:
    """Return the reply to a message whose options are wrong, with the right values."""
    if message.option_mistake or message.tuning == UNTUNED:
        return message.option_mistake
    if message.directive not in (None, "retry"):
        return f"{ONLY_FOR_TASKS} I have done nothing."
    agent, tuning = _meant(step, message), message.tuning
    menu = step.facts.menus.get(agent, AgentMenu())
    problems = []
    if tuning.model is not None and not _listed(tuning.model, menu.models):
        problems.append(_wrong(agent, "model", tuning.model, menu.models))
        if not menu.models:
            problems.append(f"The operator lists them as `models` in {code(f'[agents.{agent}]')}.")
        problems += [
            f"With {code(f'--agent={name}')} it would work."
            for name, other in step.facts.menus.items()
            if _listed(tuning.model, other.models)
        ]
    if tuning.effort is not None and not _listed(tuning.effort, menu.efforts):
        problems.append(_wrong(agent, "effort", tuning.effort, menu.efforts))
    return " ".join([*problems, "I have done nothing."]) if problems else None


def resolve(step: Step, message: Message, request: Request) -> None:
    """Tie an accepted message's model and effort to one agent, spelt as that agent's menu has."""
    if message.tuning != UNTUNED:
        request.agent = _meant(step, message)
        menu, asked = step.facts.menus[request.agent], message.tuning
        request.tuning = Tuning(
            _listed(asked.model, menu.models), _listed(asked.effort, menu.efforts)
        )
    elif message.follows and message.follows.agent == message.agent:
        request.tuning = message.follows.tuning


def suits(step: Step, run: Run, request: Request) -> bool:
    """Tell whether the run's agent, model and effort are all that the request asks for."""
    agent = run.attempt.agent if run.attempt else run.sequence[0]
    configured = step.facts.menus.get(agent, AgentMenu()).configured
    asked, current = request.tuning, run.tunings.get(agent, UNTUNED).over(configured)
    is_same = asked.model in (None, current.model) and asked.effort in (None, current.effort)
    return request.agent in (None, agent) and is_same


def adopt(run: Run, request: Request) -> None:
    """Give a run the choices of a request that opens it, or joins it while no agent works."""
    if request.agent:
        run.sequence = list(dict.fromkeys([request.agent, *run.sequence]))
    if request.agent and request.tuning != UNTUNED:
        run.tunings[request.agent] = request.tuning


def remember(step: Step, run: Run, agent: str, conversation: str) -> None:
    """Record what was picked for a conversation that has just begun or been resumed."""
    state, picked = step.state, run.tunings.get(agent, UNTUNED)
    picks = state.picks | {conversation: picked.over(left_over(step, run, agent))}
    current = state.conversations.values()
    state.picks = {key: each for key, each in picks.items() if key in current and each != UNTUNED}


def left_over(step: Step, run: Run, agent: str) -> Tuning:
    """Return the earlier request's picks that would hold on if the agent resumed its conversation.

    An agent's own defaults are unknown here, so only a configured value can replace a pick.
    """
    menu = step.facts.menus.get(agent, AgentMenu())
    picked = step.state.picks.get(step.conversations.get(agent, ""), UNTUNED)
    given = run.tunings.get(agent, UNTUNED).over(menu.configured)
    return Tuning(
        picked.model if "model" in menu.kept and not given.model else None,
        picked.effort if "effort" in menu.kept and not given.effort else None,
    )


def say_it_goes_next(run: Run, request: Request) -> None:
    """Tell the thread, in the run's status, why a request does not steer the run."""
    choice = ", ".join(filter(None, [code(request.agent or ""), tuning_words(request.tuning)]))
    who = code(request.author.login)
    _notice(run, f"{who} asked for {choice}, so that request gets a run of its own after this one.")


def say_stray(run: Run, request: Request) -> None:
    """Tell the thread, in the run's status, of an option that was not at a request's start."""
    if request.stray_option:
        option = code(f"--{request.stray_option}=")
        _notice(run, f"{option} counts only right after the mention, so it was passed on as text.")


def _notice(run: Run, text: str) -> None:
    if text not in run.notices and len(run.notices) < NOTICES_KEPT:
        run.notices.append(text)


def _meant(step: Step, message: Message) -> str:
    """Return the agent that a message would go to."""
    state, run = step.state, step.state.run
    if message.agent:
        return message.agent
    if run and not (run.outcome or run.options.isolated):
        return run.attempt.agent if run.attempt else run.sequence[0]
    if message.directive == "retry" and state.last_request and state.last_request.agent:
        return state.last_request.agent
    if state.last_agent and state.last_agent in state.conversations:
        return state.last_agent
    return step.facts.policy.sequence[0]


def _listed(value: str | None, choices: Sequence[str] | None) -> str | None:
    """Return the choice that a typed value means. With no list, that is any plain word."""
    if choices is None:
        return value.lower() if value and value.isascii() and value.isalnum() else None
    return next((each for each in choices if value and each.lower() == value.lower()), None)


def _wrong(agent: str, name: str, value: str, choices: Sequence[str] | None) -> str:
    if choices is None:
        return f"`--{name}` needs one word, such as `high`."
    if not choices:
        return f"{code(agent)} offers no choice of {name}."
    lead = f"{code(agent)} has no {name} {code(value)}." if value else f"`--{name}` needs a value."
    return f"{lead} Its choices are {', '.join(map(code, choices))}."
