"""What is known about one watched pull request. It is stored, so fields are only ever added."""

from typing import Literal

from msgspec import Struct

Verdict = Literal[
    "clean",
    "conflict",
    "markers",  # it merges, but only because conflict markers were committed
    "rewritten",  # it holds commits that a forced push has taken out of the base
    "no_base",
    "no_branch",
]


class Finding(Struct, frozen=True, kw_only=True):
    """What git says about merging one commit of a pull request into one commit of its base."""

    verdict: Verdict
    base_tip: str = ""
    head_tip: str = ""
    files: tuple[str, ...] = ()
    """The first of the files that conflict."""
    file_count: int = 0
    fork_point: str = ""
    """The newest commit that the pull request has from the base, or had before a rewrite."""
    is_new: bool = False
    """The conflict that was last told has been resolved, so this is another."""

    @property
    def can_be_resolved(self) -> bool:
        return self.verdict in ("conflict", "markers")


class Notice(Struct, frozen=True):
    """The comment about a trouble that still lasts."""

    key: str
    text: str
    finding: Finding


class Round(Struct, frozen=True):
    """A request to the agent to resolve the conflict, whose result has not been told yet."""

    message_id: str
    head_tip: str


class Watch(Struct, kw_only=True):
    """One pull request's branches, the latest finding about them, and what its thread was told."""

    base: str = ""
    branch: str = ""
    url: str = ""
    events_read: int = -1
    """The row's count of `events` when the forge was last asked for the three fields above."""
    finding: Finding | None = None
    seen_base_tip: str = ""
    moved_at: float = 0
    """When the base was last seen to move."""
    moving_since: float | None = None
    """When the base first moved after the finding."""
    notice: Notice | None = None
    round: Round | None = None
    rounds: int = 0
    """How many rounds the present conflict has had."""
