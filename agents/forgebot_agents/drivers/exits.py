"""Words for a process that would not start, or that ended."""

import signal

from forgebot_agents.wire import Ending


def fatal_signal(status: int) -> int | None:
    """The signal behind an exit status. Bubblewrap and shells pass it on as 128 + N."""
    number = -status if status < 0 else status - 128
    return number if 0 < number < signal.NSIG else None


def ending(status: int, began: bool) -> Ending:
    """A program that was killed while it started may well start the next time."""
    return "crash" if began or fatal_signal(status) else "launch"


def describe_exit(program: str, status: int, last_words: str) -> str:
    if number := fatal_signal(status):
        summary = f"{program} was ended by signal {number} ({signal.strsignal(number)})"
    else:
        summary = f"{program} exited with status {status}"
    return f"{summary}:\n{last_words}" if last_words else summary


def describe_refusal(program: str, error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return f"{program} was not found on the agent account's path"
    return f"{program} cannot be started: {error}"
