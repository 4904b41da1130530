"""The events that a runner reports to the gateway."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from forgebot_agents.wire.commands import (
    Push,
)
from forgebot_agents.wire.limits import (
    MAX_MODEL_CHARACTERS,
)


class Usage(Struct, frozen=True, kw_only=True):
    """The tokens and money spent since the last report, never a running total. None is unknown."""

    input_tokens: int | None = None
    """Cached tokens included."""
    output_tokens: int | None = None
    cost_usd: float | None = None
    estimated_usd: float | None = None
    """The part of the cost that the gateway has worked out from tokens."""
    model: Annotated[str, Meta(max_length=MAX_MODEL_CHARACTERS)] = ""
    """Named where the agent reports no cost, so that the gateway can estimate one."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


Ending = Literal[
    "usage_limit",
    "rate_limit",
    "quota",
    "overload",
    "login",
    "unavailable",  # a `command` agent's exit 75
    "launch",  # the program is missing or will not start
    "lost_conversation",
    "overflow",  # the conversation no longer fits the model's context
    "failure",  # the agent says so itself
    "crash",
    "stall",
    "limit",  # of the session's memory or processes
]


class Hello(Struct, tag="hello", frozen=True):
    """The runner has started. It touches nothing until the gateway has stored this first event."""

    surveys: bool = False
    """Whether it answers a `Survey`."""


class TearingDown(Struct, tag="tearing_down", frozen=True):
    """The agent and all of its processes have ended, and the repository's `teardown` begins."""


class Described(Struct, tag="described", frozen=True, kw_only=True):
    """The default branch's `.forgebot.toml` may have an environment. The runner awaits `Equip`."""

    content: bytes


class Equipped(Struct, tag="equipped", frozen=True, kw_only=True):
    """News of the run's environment, which does not stop the run."""

    hosts: tuple[str, ...] = ()
    """The hosts that were reached by the build which the run has copied."""
    detail: str = ""
    """What has gone wrong: a sentence in Markdown, and below it any output."""


class SettingUp(Struct, tag="setting_up", frozen=True):
    """The workspace is checked out, and the repository's `setup` begins."""


class Prepared(Struct, tag="prepared", frozen=True, kw_only=True):
    """The workspace is checked out and `setup` has succeeded."""

    head: str | None
    """The checked-out commit, or None in an empty repository."""
    remark: str = ""
    """What the agent should know, such as that its branch and origin's have diverged."""
    notice: str = ""
    """The lines of the remark that the thread is told too, in Markdown."""
    branch: str | None = None
    """The branch that was chosen, where the checkout had spare ones."""
    unseen: tuple[str, ...] = ()
    """Commits on origin that the workspace's branches have never had. No push may drop them."""


class PreparationFailed(Struct, tag="preparation_failed", frozen=True, kw_only=True):
    """No agent can run. The runner exits after reporting this."""

    step: Literal["sandbox", "checkout", "setup"]
    detail: str
    stalled: bool = False
    """The checkout ran out of `patience_seconds`, and may well succeed later."""


class Conversing(Struct, tag="conversing", frozen=True, kw_only=True):
    """The agent has a conversation that a later attempt can resume."""

    agent: str
    conversation: str


class TokenFingerprint(Struct, frozen=True, kw_only=True):
    """Enough of a token to recognise it: its last characters, its length and its SHA-256."""

    end: Annotated[str, Meta(min_length=8, max_length=8)]
    length: Annotated[int, Meta(ge=16, le=8192)]
    digest: Annotated[str, Meta(max_length=64)]


class SignedIn(Struct, tag="signed_in", frozen=True, kw_only=True):
    """A sealed agent's login has these tokens, which must not reach the forge."""

    tokens: tuple[TokenFingerprint, ...]


class OverLimit(Struct, tag="over_limit", frozen=True, kw_only=True):
    """The run has passed a limit, such as "20 GB of disk". The runner exits after reporting it."""

    limit: str


class Taken(Struct, tag="taken", frozen=True, kw_only=True):
    """The prompt has entered the agent's conversation."""

    attempt: int
    prompt: str


class Spent(Struct, tag="spent", frozen=True, kw_only=True):
    """An attempt has used more tokens or money."""

    attempt: int
    usage: Usage
    is_interim: bool = False
    """A rough figure from within a turn. The attempt's next exact one replaces all of these."""


ItemState = Literal["pending", "in_progress", "completed", "cancelled"]


class ChecklistItem(Struct, frozen=True, kw_only=True):
    """One step on an agent's to-do list. Its text is one masked line."""

    text: str
    state: ItemState


class Checklist(Struct, tag="checklist", frozen=True, kw_only=True):
    """The agent's own to-do list has changed. This is all of it, and replaces the last one."""

    attempt: int
    items: tuple[ChecklistItem, ...]


class Stepped(Struct, tag="stepped", frozen=True, kw_only=True):
    """The agent's latest tool call, in one line. Not every call is reported."""

    attempt: int
    text: str


class TurnCompleted(Struct, tag="turn_completed", frozen=True, kw_only=True):
    """A turn went well. The agent stays, for prompts still queued or yet to come."""

    attempt: int
    prompts: tuple[str, ...]
    answer: str


class AttemptEnded(Struct, tag="attempt_ended", frozen=True, kw_only=True):
    """The agent is gone. Prompts that no completed turn contained are the gateway's again."""

    attempt: int
    ending: Ending
    detail: str
    reset_at: float | None = None
    """When the provider says that the limit ends, in seconds since the epoch."""
    account: str = ""
    """A short record of what the attempt did, for its successor."""
    limit: str = ""
    """For the ending of that name, which one, such as "200 MiB of memory"."""


LeftoverKind = Literal["changed", "untracked", "commits", "stash", "operation"]


class Leftover(Struct, frozen=True):
    """Something in the workspace that the forge does not have."""

    kind: LeftoverKind
    name: str
    """The path, branch or operation. Empty for a stash, a detached head or further files.

    For commits in a submodule it is that path with a final slash, which no branch has.
    """
    count: int
    mark: str
    """A digest that stays the same for as long as the thing does."""


class PushSize(Struct, frozen=True):
    """The commits, files and lines of a push."""

    push: Push
    commits: int = 0
    files: int = 0
    added: int = 0
    removed: int = 0


class Surveyed(Struct, tag="surveyed", frozen=True, kw_only=True):
    """What git answered for the `Survey` of this number."""

    number: int
    left: tuple[Leftover, ...] = ()
    sizes: tuple[PushSize, ...] = ()
    detail: str = ""
    """Why git could not be asked. Nothing else is known then."""


class TranscriptItem(Struct, frozen=True):
    """One masked item of a transcript, of a kind such as `text`, `tool` or `edit`."""

    kind: Annotated[str, Meta(pattern="^[a-z]{1,20}$")]
    text: str


class Transcribed(Struct, tag="transcribed", frozen=True, kw_only=True):
    """The next items of the session's transcript."""

    items: tuple[TranscriptItem, ...]


FileState = Literal["pushed", "unpushed", "uncommitted"]


class FileChange(Struct, frozen=True, kw_only=True):
    """How one file differs from the base. Its `patch` is masked, and has only the hunks."""

    path: str
    state: FileState
    remark: str = ""
    added: int = 0
    removed: int = 0
    patch: str = ""
    is_cut: bool = False


class Changed(Struct, tag="changed", frozen=True, kw_only=True):
    """The workspace's whole diff, which replaces the last one."""

    base: str = ""
    """The branch that it is compared with. Empty for the commit at which the session began."""
    files: tuple[FileChange, ...] = ()
    left_out: int = 0
    detail: str = ""
    """Why git could not be asked. Nothing else is known then."""


class Executed(Struct, tag="executed", frozen=True, kw_only=True):
    """One command of an `Execute` has ended."""

    status: int
    seconds: float
    detail: str
    """The end of what it printed."""
    text: str = ""
    """Its standard output, where that is captured."""


class HostTraffic(Struct, frozen=True, kw_only=True):
    """A sealed run's bytes and connections to one host since the last report."""

    host: str
    sent: int = 0
    received: int = 0
    connections: int = 0
    refusals: int = 0
    is_noise: bool = False
    """Agents call it by themselves and work without it, so its refusal is no news."""


class Traffic(Struct, tag="traffic", frozen=True, kw_only=True):
    """A sealed run has reached hosts, or was refused them."""

    hosts: tuple[HostTraffic, ...]


class Typed(Struct, tag="typed", frozen=True, kw_only=True):
    """A person typed a line. The gateway makes it a message, which returns as a `Deliver`."""

    text: str


class TakenOver(Struct, tag="taken_over", frozen=True):
    """A person typed `/takeover`. The attempt has ended, with no `AttemptEnded`."""


class HandedBack(Struct, tag="handed_back", frozen=True, kw_only=True):
    """The person left, after `TakenOver` or `OpenShell`. The runner waits for the next command."""

    choice: Literal["continue", "finish", "abandoned"]


Event = (
    Hello
    | Described
    | Equipped
    | SettingUp
    | TearingDown
    | Prepared
    | PreparationFailed
    | Conversing
    | SignedIn
    | OverLimit
    | Taken
    | Spent
    | Checklist
    | TurnCompleted
    | AttemptEnded
    | Stepped
    | Surveyed
    | Transcribed
    | Changed
    | Executed
    | Traffic
    | Typed
    | TakenOver
    | HandedBack
)


class Report(Struct, frozen=True):
    """An event from the runner, with its number in the session's sequence."""

    number: int
    event: Event
