"""The options of a run that differs from an ordinary mention's, such as a rule's or a review."""

from typing import Literal

from msgspec import Struct, field

from forgebot.access.basis import Basis
from forgebot.forges.model import Place

Access = Literal[
    "edit",  # all that any run may do
    "read",  # the same without pushes and pull requests
    "reply",  # only replies and labels, where it was asked
    "none",  # no write at all
]


class RunOptions(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A run's rights and behaviour. Stored in the database, so fields are only ever added."""

    owner: str = ""
    """A tag by which the plugin that asked for the run recognises its results."""
    label: str = ""
    """What the run is for, in its status comment."""
    access: Access = "edit"
    commands: tuple[tuple[str, ...], ...] = ()
    """Commands to run in place of an agent, up to the first that fails."""
    captures: bool = False
    """The request is the commands' input, and the last one's standard output is the answer."""
    fresh: bool = False
    """The run begins a new conversation with the agent."""
    trust_base_config_only: bool = field(default=False, name="wary")
    """Agents' project settings come from the pull request's base, as they do for a fork."""
    quiet: bool = False
    """Neither the answer nor a failure is posted, since the plugin that asked reports them."""
    embedded: bool = False
    """The run posts no status comment, since the plugin that asked shows its text in its own."""
    merge_with: str | None = None
    """A commit to merge into a throwaway checkout before `setup`, unless the two conflict."""
    timeout_minutes: float | None = None
    notify: Literal["never", "failures", "always"] = "failures"
    channels: tuple[str, ...] | None = None
    """The channels to notify, or None for all of them."""
    depth: int = 0
    """How many events led up to the run, which limits chains of rules."""
    steer_only: bool = field(default=False, name="passing")
    """The message only steers the run that it follows. It starts none, and ends with that one."""

    @property
    def isolated(self) -> bool:
        """Whether the run gets a throwaway checkout and its own conversation.

        A read-only run or a list of commands does, so that it cannot taint the thread's own.
        """
        return self.access != "edit" or bool(self.commands)

    @property
    def is_review(self) -> bool:
        """Whether the run judges a pull request. Only such a run distrusts a branch of our own."""
        return self.trust_base_config_only


PLAIN = RunOptions()


class Tuning(Struct, frozen=True, omit_defaults=True):
    """The model and effort that a request picks for its agent. None leaves the configured one."""

    model: str | None = None
    effort: str | None = None

    def over(self, base: "Tuning") -> "Tuning":
        """Fill in what this leaves open from `base`."""
        return Tuning(self.model or base.model, self.effort or base.effort)


UNTUNED = Tuning()


class ResumePoint(Struct, frozen=True, kw_only=True):
    """What a later message needs to carry on a run that has ended."""

    run_id: str
    place: Place
    options: RunOptions = field(default=PLAIN, name="terms")
    agent: str | None = None
    conversation: str | None = None
    askers: tuple[Basis, ...] = ()
    """The users whose requests the run worked on. Its sequel needs their rights."""
    tuning: Tuning = UNTUNED
