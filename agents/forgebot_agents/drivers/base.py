"""The interface between the runner and one agent protocol."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, Protocol, runtime_checkable

from forgebot_agents.profiles import Profile
from forgebot_agents.wire import ChecklistItem, Ending, Prompt, Usage

Activity = Literal["text", "thought", "tool", "edit", "result", "notice"]
ShellAccess = Literal[
    "open",  # it runs commands, with its own sandbox off
    "agent_sandbox",  # only under its own read-only sandbox, if it has one
    "none",
]
TOOL_VARIABLES = ("FORGEBOT_GATEWAY", "FORGEBOT_TOKEN", "FORGEBOT_PROXY")


class Listener(Protocol):
    """Receives a driver's reports for the runner. Call it on the event loop; no call blocks."""

    def alive(self) -> None:
        """Note that the agent wrote something, so it has not stalled."""

    def show(self, kind: Activity, text: str) -> None:
        """Add one whole item to the transcript. The runner masks, cleans and shortens it."""

    def conversing(self, conversation: str) -> None:
        """Report the id of a conversation that a later attempt can resume."""

    def taken(self, prompt_id: str) -> None:
        """Report that a prompt has entered the agent's conversation."""

    def spent(self, usage: Usage) -> None:
        """Report the tokens and cost since the last call, never a running total."""

    def completed(self, prompt_ids: Sequence[str], answer: str) -> None:
        """Report the answer of a turn that contained these prompts. Each id is reported once."""

    def ended(self, ending: Ending, detail: str, reset_at: float | None = None) -> None:
        """Report that the attempt cannot go on. The runner heeds the first call, and stops it."""


@runtime_checkable
class ChecklistListener(Listener, Protocol):
    """A `Listener` that also takes the agent's to-do list, as an attempt's does."""

    def checklist(self, items: Sequence[ChecklistItem]) -> None:
        """Report the whole of the agent's own to-do list, after a change to it."""


@runtime_checkable
class InterimListener(Listener, Protocol):
    """A `Listener` that also takes rough usage from an agent that is exact only at a turn's end."""

    def spending(self, usage: Usage) -> None:
        """Report more of the turn's tokens. The next call of `spent` replaces all of these."""


@dataclass(frozen=True, kw_only=True)
class Setting:
    """Where and how an agent runs."""

    profile: Profile
    workspace: Path
    scratch: Path
    """This session's own folder, at the same path inside the sandbox. Also `TMPDIR`."""
    env: dict[str, str]
    """The agent's whole environment, `HOME` and the profile's `env` included."""
    conversation: str | None
    read_only: bool
    confine: Callable[[Sequence[str]], list[str]]
    """Turns a command into one that runs in the sandbox. Every agent process goes through it.

    It raises FileNotFoundError when the program is not on the agent's path.
    """
    tool_servers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """MCP servers to give the agent, each a command. They need `TOOL_VARIABLES` from `env`."""
    shell: ShellAccess = "agent_sandbox"
    """Whether the agent may run commands in a read-only run. In any other it always may."""
    base_urls: Mapping[str, str] = field(default_factory=dict)
    """Where the agent must call these providers in a sealed run, whatever its own settings say."""
    way_in: Callable[[int], str] | None = None
    """In a sealed run: returns a Unix socket that leads to this port on the agent's loopback."""
    mounted_at: Path | None = None
    """The workspace's path inside the sandbox, where that differs."""
    state_folder: Path | None = None
    """Where the runner finds the agent's own folder, if `env` does not lead there from outside."""

    @property
    def cwd(self) -> Path:
        """The workspace, as the agent sees it."""
        return self.mounted_at or self.workspace

    @property
    def program(self) -> str:
        return self.profile.command[0]


class Driver(ABC):
    """Runs one agent for one attempt, and translates its protocol for the runner.

    Override `run`, `send` and `stop`, and `interactive` if a person can take the agent over.
    """

    remembers: ClassVar[bool] = True
    """Whether a turn knows the earlier ones."""

    def __init__(self, setting: Setting, listener: Listener) -> None:
        self.setting = setting
        self.listener = listener

    @abstractmethod
    async def run(self) -> None:
        """Start the agent and follow it until it exits or `stop` is called.

        Whatever goes wrong with the agent is reported through `Listener.ended`, not raised.
        """

    @abstractmethod
    def send(self, prompt: Prompt) -> None:
        """Queue a prompt, even before `run`. It joins the live turn if it can, else the next."""

    @abstractmethod
    async def stop(self) -> None:
        """Interrupt any turn, report its usage and end the agent, within about ten seconds.

        On return no process of this driver writes to the conversation. It is safe to repeat.
        """

    def interactive(self) -> list[str] | None:
        """Prepare the agent's own interface on `setting.conversation`, and give its command.

        The runner calls this on a driver that it never runs, and confines the command itself.
        """
        return None

    async def after_interactive(self) -> None:  # noqa: B027
        """Report the conversation that the interface began, if `interactive` could not name it.

        The runner calls this on the same driver, once the interface has exited.
        """
