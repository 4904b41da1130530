"""What a run has done and is doing, for its status comment. Stored, so fields are only added."""

from msgspec import Struct

from forgebot_agents import wire


class RefusedPush(Struct, frozen=True):
    """A push that the gateway or the forge did not take. `ref` is empty if none was named yet."""

    ref: str
    reason: str


class Work(Struct, kw_only=True):
    """What a run has changed and left, as git and the forge tell it."""

    pushes: list[wire.Push] = []
    """For each branch, where it was before the run's first push and after its last."""
    refused: list[RefusedPush] = []
    """The refusals since the last push that succeeded, and those of tags."""
    pulls: dict[int, str] = {}
    """The URL of each pull request that the run opened or pushed to, by number."""
    sizes: list[wire.PushSize] = []
    left: list[wire.Leftover] = []
    """What is not pushed, apart from what an earlier run's status has named."""
    left_earlier: list[wire.Leftover] = []
    """What an earlier run's status has named, and is still not pushed."""
    marks: list[str] = []
    """The marks of all that is not pushed, named earlier or not."""
    can_survey: bool = False
    """Whether the session's runner answers a `Survey`. One of release 0.2.0 does not."""
    surveys: int = 0
    awaited: int | None = None
    """The number of the survey whose result is still wanted."""
    is_surveyed: bool = False
    """Whether git has been asked since anyone last worked, so that `left` is up to date."""
    trouble: str = ""
    """Why git could not be asked."""
    reminder: str | None = None
    """The id of the prompt that asked the agent to finish. A run has at most one."""
    explanation: str = ""
    """The agent's answer to that prompt."""
    last_words: list[str] = []
    """Final messages that were not posted, since the agent had replied by itself."""

    def expect_changes(self) -> None:
        """Note that someone works again, which outdates every survey so far."""
        self.is_surveyed, self.awaited, self.trouble = False, None, ""


class Activity(Struct, frozen=True, kw_only=True):
    """What the agent says that it is doing."""

    checklist: tuple[tuple[str, str], ...] = ()
    """The state and the text of each item."""
    step: str = ""


class Progress(Struct, kw_only=True):
    """The agent's latest activity, and the earlier one that the status comment shows."""

    latest: Activity = Activity()
    shown: Activity = Activity()
