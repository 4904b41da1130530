"""The gateway's commands to a runner."""

from msgspec import Struct

from forgebot_agents.wire.launch import Environment, Prompt


class Equip(Struct, tag="equip", frozen=True, kw_only=True):
    """Answers `Described` with the file's `[environment]`, if it has one, or with its mistake."""

    table: Environment | None = None
    mistake: str = ""


class Start(Struct, tag="start", frozen=True, kw_only=True):
    """Begin an attempt. Any earlier agent of the session is ended first."""

    attempt: int
    agent: str
    conversation: str | None
    note: str
    """How to work here. It precedes the first prompt, or each one for an agent with no memory."""
    prompt: Prompt


class Deliver(Struct, tag="deliver", frozen=True, kw_only=True):
    """Steer the attempt's turn, or begin its next. It is dropped if that attempt has ended."""

    attempt: int
    prompt: Prompt


class OpenShell(Struct, tag="open_shell", frozen=True, kw_only=True):
    """Give the session to a person: the agent's own interface, or a shell if it has none."""

    agent: str
    conversation: str | None


class Execute(Struct, tag="execute", frozen=True, kw_only=True):
    """Run commands in the workspace, with no agent, up to the first that fails."""

    commands: tuple[tuple[str, ...], ...]
    captures: bool = False
    """Standard output is reported whole, instead of being shown."""
    input: str = ""
    """A line for the standard input of each."""


class Push(Struct, frozen=True):
    """A move of a branch that the forge accepted. `old` or `new` is empty if it did not exist."""

    branch: str
    old: str
    new: str


class Survey(Struct, tag="survey", frozen=True, kw_only=True):
    """Ask git what is not pushed and how large these pushes were, and report `Surveyed`."""

    number: int
    pushes: tuple[Push, ...] = ()


class Finish(Struct, tag="finish", frozen=True, kw_only=True):
    """Interrupt and end the agent, run `teardown`, report what is left, and exit with 0."""

    reason: str
    survey: Survey | None = None
    """To be made once the agent has ended, before `teardown`."""


class Allow(Struct, tag="allow", frozen=True, kw_only=True):
    """From now on, these are all the hosts that people have allowed for this sealed run."""

    hosts: tuple[str, ...]


Command = Allow | Equip | Survey | Start | Deliver | OpenShell | Execute | Finish


class Order(Struct, frozen=True):
    """A command from the gateway, with its number in the session's sequence."""

    number: int
    command: Command
