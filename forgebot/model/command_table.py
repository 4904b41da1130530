"""The table of `/commands` that people write in a thread. It drives dispatch and `/help`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

Handler = TypeVar("Handler", covariant=True)


@dataclass(frozen=True)
class ThreadCommand(Generic[Handler]):
    """One `@bot /word`: what `/help` says of it, and the function that carries it out."""

    word: str
    help: str
    handler: Handler
    """Returns the reply. The state machine calls the built-in ones, `runs.dispatch` a plugin's."""
    takes_options: bool = False
    """It starts a run, which gets the request's `--model` and `--effort`."""
    invites_replies: bool = True
    """Its author's later plain replies reach an agent, as they do after a task."""


def by_word(commands: Iterable[ThreadCommand[Handler]]) -> dict[str, ThreadCommand[Handler]]:
    """Index commands by their word, in order. Raises ValueError if two claim the same one."""
    table: dict[str, ThreadCommand[Handler]] = {}
    for command in commands:
        if table.setdefault(command.word, command) is not command:
            raise ValueError(f"two commands are called /{command.word}")
    return table
