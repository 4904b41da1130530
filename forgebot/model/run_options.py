"""How a request is to be worked on, where that is not simply a person's mention. It is stored."""

from typing import Literal

from msgspec import Struct, field

from forgebot.forges.model import Place

Access = Literal[
    "edit",  # all that any run may do
    "read",  # the same without pushes and pull requests
    "reply",  # only replies and labels, where it was asked
    "none",  # no write at all
]


class RunOptions(Struct, frozen=True, kw_only=True, omit_defaults=True):
    owner: str = ""
    """By this, the layer that asked knows its work again."""
    label: str = ""
    """What the run is for, in its status comment."""
    access: Access = "edit"
    commands: tuple[tuple[str, ...], ...] = ()
    """The runner runs these instead of an agent, up to the first that fails."""
    captures: bool = False
    """The request is the commands' input, and the last one's standard output is the answer."""
    fresh: bool = False
    """It begins a new conversation."""
    trust_base_config_only: bool = field(default=False, name="wary")
    """Agents' project settings come from the pull request's base, as they do for a fork."""
    quiet: bool = False
    """Its owner tells the thread, so neither its answer nor its failure is posted."""
    timeout_minutes: float | None = None
    notify: Literal["never", "failures", "always"] = "failures"
    channels: tuple[str, ...] | None = None
    """None is all of them."""
    depth: int = 0
    """How many events led up to it."""
    steer_only: bool = field(default=False, name="passing")
    """It is only for the run that it follows: it starts none, and ends with that one."""

    @property
    def isolated(self) -> bool:
        """It has a throwaway checkout and its own conversation, so that it can taint neither."""
        return self.access != "edit" or bool(self.commands)


PLAIN = RunOptions()


class ResumePoint(Struct, frozen=True, kw_only=True):
    """What it takes to carry a run on, after it has ended."""

    run_id: str
    place: Place
    options: RunOptions = field(default=PLAIN, name="terms")
    agent: str | None = None
    conversation: str | None = None
