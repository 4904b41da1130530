"""Everything that can be put into a thread's inbox."""

from typing import Literal

from msgspec import Struct, field

from forgebot.forges.model import Account, Head, Place, RemarkKind
from forgebot.model.run_options import PLAIN, ResumePoint, RunOptions
from forgebot_agents import wire

Origin = Literal["person", "program", "check", "terminal", "operator", "job", "step"]
"""A `job` is work that the gateway itself asks for, such as a rule's. So is a `step`, which is
part of something larger that has its own bounds, and is no sign of a person."""


class Message(Struct, tag="message", frozen=True, kw_only=True):
    """Its text stays in the `messages` table."""

    id: str
    author: Account
    origin: Origin = "person"
    place: Place | None = None
    """None when it was not written on the forge."""
    url: str = ""
    remark: tuple[RemarkKind, str] | None = None
    """What gets the reaction."""
    addressed: bool = True
    agent: str | None = None
    directive: str | None = None
    """The word of a `/command`."""
    head: Head | None = None
    is_open: bool = True
    unproven: bool = False
    """The mention came with an edit, and nobody can tell who made it."""
    options: RunOptions = field(default=PLAIN, name="terms")
    follows: ResumePoint | None = None
    plugin_reply: str | None = field(default=None, name="taken")
    """A layer has dealt with it. This is the reply, which may be empty."""

    @property
    def is_own(self) -> bool:
        """The gateway wrote it."""
        return self.origin in ("job", "step") or self.follows is not None


class CaughtUp(Struct, tag="caught_up", frozen=True):
    """The agent has learnt elsewhere what the passing messages before this one say."""


class Reported(Struct, tag="reported", frozen=True, kw_only=True):
    session: str
    event: wire.Event
    typist: str | None = None


class Replied(Struct, tag="replied", frozen=True, kw_only=True):
    """The agent's own `reply`."""

    session: str
    key: str
    text: str


class Launched(Struct, tag="launched", frozen=True, kw_only=True):
    session: str


class LaunchFailed(Struct, tag="launch_failed", frozen=True, kw_only=True):
    session: str
    reason: str
    lasting: bool
    """Trying again would not help."""


class SessionEnded(Struct, tag="session_ended", frozen=True, kw_only=True):
    session: str
    detail: str = ""
    killed_by: str | None = None
    with_bridge: bool = False
    """The bridge itself went away, which says nothing about the run."""


SessionInput = Reported | Replied | Launched | LaunchFailed | SessionEnded
Input = Message | CaughtUp | SessionInput
