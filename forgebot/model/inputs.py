"""Everything that can be put into a thread's inbox."""

from typing import Literal

from msgspec import Struct, field

from forgebot.access.basis import Basis, Lapse
from forgebot.forges.model import Account, Head, Place, RemarkKind
from forgebot.model.phrases import Gist
from forgebot.model.run_options import PLAIN, UNTUNED, ResumePoint, RunOptions, Tuning
from forgebot.model.work import RefusedPush
from forgebot_agents import wire

Origin = Literal["person", "program", "check", "conflict", "terminal", "operator", "job", "step"]
"""Who a message is from. A `job` is work that the gateway itself asks for, such as a rule's. So is
a `step`, which is part of something larger that has its own limits.
"""


class Position(Struct, frozen=True, kw_only=True):
    """Where a message stands among the comments that plugins watch. Times are the forge's."""

    written_at: float
    """When it was first written. An edit changes neither this nor its place in the order."""
    after: dict[str, float] = {}
    """The watched comments that had been posted by then, by key, each with its time."""
    previous_at: float | None = None
    """When its author last wrote on the same issue or pull request before that."""
    previous_after: tuple[str, ...] = ()
    """The watched comments that had been posted by that earlier time."""


class Message(Struct, tag="message", frozen=True, kw_only=True):
    """A request, reply or command for a thread. Its text stays in the `messages` table."""

    id: str
    author: Account
    origin: Origin = "person"
    place: Place | None = None
    """Where it was written, or None if that was not on the forge."""
    url: str = ""
    remark: tuple[RemarkKind, str] | None = None
    """The kind and id of the comment that gets the reaction."""
    addressed: bool = True
    """Whether it mentions the bot. Otherwise it is a plain reply."""
    agent: str | None = None
    tuning: Tuning = UNTUNED
    """Its `--model` and `--effort` as typed. An empty string is an option with no value."""
    option_mistake: str | None = None
    """The reply that refuses it because its options cannot be read."""
    stray_option: str | None = None
    """An option that was not at its start, and so is only text."""
    directive: str | None = None
    """The word of a `/command`."""
    words_follow: bool = False
    """More words follow that command, so an unknown one begins a sentence."""
    shares_line: bool = False
    """That command has other words on its line."""
    gist: Gist | None = None
    """Set if it says only "stop", "thanks" or the like. It may still answer a question."""
    head: Head | None = None
    issue_branch: str | None = None
    """The branch field of the issue on which it was written, as that read then."""
    is_open: bool = True
    unproven: bool = False
    """The mention came with an edit, and nobody can tell who made it."""
    overtaken: bool = False
    """It was written before a stop that was read first."""
    options: RunOptions = field(default=PLAIN, name="terms")
    follows: ResumePoint | None = None
    """The earlier run that it carries on."""
    bases: tuple[Basis, ...] = ()
    """What is checked again if it has to wait."""
    has_waited: bool = False
    """It has already waited elsewhere, as a follow-up or a rule's held job has."""
    plugin_reply: str | None = field(default=None, name="taken")
    """The reply of the plugin that has handled the message. It may be empty."""
    position: Position | None = None
    is_event: bool = False
    """It stands for an act such as an assignment. Nobody wrote it, so it answers no question."""

    @property
    def is_own(self) -> bool:
        """Whether the gateway itself wrote the message."""
        return self.origin in ("job", "step") or self.follows is not None


class CaughtUp(Struct, tag="caught_up", frozen=True):
    """Drops the waiting steer-only messages, since the agent has read their news elsewhere."""


class SpendingDecided(Struct, tag="spending_decided", frozen=True, kw_only=True):
    """The answer to whether a run may spend more. A question that was closed allows nothing."""

    run_id: str
    person: str
    allows: bool
    remark: str = ""


class Reported(Struct, tag="reported", frozen=True, kw_only=True):
    """An event from a session's runner. `typist` is the person who last typed in its terminal."""

    session: str
    event: wire.Event
    typist: str | None = None


class Replied(Struct, tag="replied", frozen=True, kw_only=True):
    """A comment that the agent wrote with `forgebot-agent reply`."""

    session: str
    key: str
    text: str
    place: Place | None = None
    """The inline discussion that it is for. Without one, it goes where the agent was asked."""


class Pushed(Struct, tag="pushed", frozen=True, kw_only=True):
    """What became of a push through the gateway."""

    session: str
    accepted: tuple[wire.Push, ...] = ()
    refused: tuple[RefusedPush, ...] = ()


class PullFound(Struct, tag="pull_found", frozen=True, kw_only=True):
    """A pull request that the session has opened or pushed to."""

    session: str
    number: int
    url: str


class Launched(Struct, tag="launched", frozen=True, kw_only=True):
    """The bridge has started a session's runner."""

    session: str


class LaunchFailed(Struct, tag="launch_failed", frozen=True, kw_only=True):
    """A session's runner could not be started."""

    session: str
    reason: str
    lasting: bool
    """Trying again would not help."""
    stalled: bool = False
    """The forge took longer than the run's patience."""


class Rechecked(Struct, tag="rechecked", frozen=True, kw_only=True):
    """The result of checking requests that have waited, or the `trouble` that prevented it."""

    session: str
    at: float = 0
    lapses: dict[str, Lapse | None] = {}
    """Each request that was checked, with why it may not run, or None if it may."""
    trouble: str = ""
    lasting: bool = False
    """Trying again would not help."""
    stalled: bool = False


class SessionEnded(Struct, tag="session_ended", frozen=True, kw_only=True):
    """A session's runner has exited, was killed, or was lost with its bridge."""

    session: str
    detail: str = ""
    killed_by: str | None = None
    limit: str | None = None
    """The limit at which the bridge killed it, such as "200 MiB of memory"."""
    with_bridge: bool = False
    """The bridge itself went away, which says nothing about the run."""


SessionInput = Reported | Replied | Pushed | PullFound | Launched | LaunchFailed | SessionEnded
Input = Message | CaughtUp | Rechecked | SpendingDecided | SessionInput
