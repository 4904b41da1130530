"""Drives a run that executes a list of programs in place of an agent."""

import shlex

from msgspec.structs import replace

from forgebot.model import effects as fx
from forgebot.model.machine.step import Step
from forgebot.model.state import Outcome, Run
from forgebot_agents import wire


def begin(step: Step, run: Run, session: str) -> None:
    """Tell the runner to execute the run's commands, unless it has been told."""
    if step.state.in_flight:
        return
    run.executed = []
    for request in step.state.joined:
        request.prompt, request.taken = session, True
    order = wire.Execute(commands=run.options.commands, captures=run.options.captures)
    texts = [text for request in step.state.joined for text in request.texts]
    step.emit(fx.Instruct(session, order, texts[-1] if texts and order.captures else None))


def executed(step: Step, run: Run, result: wire.Executed) -> None:
    """Record one command's result, and end the run if it failed or was the last."""
    requests = step.state.in_flight
    if not (requests and run.options.commands):
        return
    command = shlex.join(run.options.commands[len(run.executed)])
    run.executed.append(replace(result, text=""))
    summary = f"{command} exited with {result.status}."
    if result.status:
        step.fail(run, requests, f"A command exited with {result.status}.", _shown(command, result))
        return
    step.note("attempt", f"{summary}\n{result.detail}".strip())
    if len(run.executed) == len(run.options.commands):
        step.settle(requests, "done", result.text)
        step.end_run(run, Outcome("done"))


def _shown(command: str, result: wire.Executed) -> str:
    return f"$ {command}\n{result.detail}"
