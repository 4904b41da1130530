"""What the gateway knows of one command. It is stored, so fields are only ever added."""

import time
from typing import Literal

from msgspec import Struct, field

from forgebot.access.basis import FRESH_SECONDS
from forgebot.forges.model import Head, Place
from forgebot.model.inputs import Message
from forgebot.services.findings.model import Report, Scope

OWNER = "review:"
"""The prefix, before a job's id, that marks its runs and comments."""

Kind = Literal["review", "apply", "remember"]
Stage = Literal[
    "new",
    "running",  # a reviewer is at work
    "answered",
    "posting",
    "closing",  # only the request for the bot's review is left to take back
    "ended",
]


def is_automatic(message: Message) -> bool:
    """Tell whether the config asked for a review, of an opened or pushed pull request."""
    return message.is_event and message.remark is None


class Job(Struct, kw_only=True):
    """One `/review`, `/apply` or `/remember`, from its message to its result."""

    id: str
    kind: Kind
    message: Message
    place: Place
    """The pull request, or for `/remember` wherever it was asked."""
    began_at: float
    text: str = ""
    """A review's focus, or the decision to remember."""
    ids: tuple[str, ...] = ()
    """The findings whose suggestions to apply."""
    stage: Stage = "new"
    failures: int = 0
    """How often in a row the present stage has failed."""
    commit: str = ""
    """The commit that was last pushed, or about to be."""

    head: Head | None = None
    """What is reviewed."""
    scope: Scope = field(default_factory=Scope)
    answer: str = ""
    flaw: str = ""
    """Why the first answer could not be read."""
    report: Report | None = None
    has_failed: bool = False
    run_status: str = ""
    is_run_done: bool = False

    @property
    def is_automatic(self) -> bool:
        return is_automatic(self.message)

    @property
    def has_waited(self) -> bool:
        return self.message.has_waited or abs(time.time() - self.began_at) > FRESH_SECONDS

    @property
    def is_stoppable(self) -> bool:
        """Once its findings are filed, a review must be posted, or they would never be seen."""
        return self.stage in ("new", "running", "answered")
