"""Defines each tool's arguments. The names are Bothread's, and agents read the docstrings."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from forgebot.config.settings import Action
from forgebot.spans import DAY

LONGEST_TEXT = 8000
USUAL_WAIT_MS, LONGEST_WAIT_MS = 45_000, 50_000

Id = Annotated[str, Meta(max_length=100)]
Label = Annotated[str, Meta(max_length=60)]
Title = Annotated[str, Meta(min_length=1, max_length=200)]
Remark = Annotated[str, Meta(max_length=2000)]
Text = Annotated[str, Meta(min_length=1, max_length=LONGEST_TEXT)]
Seq = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Path = Annotated[str, Meta(max_length=1000)]
Paths = Annotated[list[Path], Meta(max_length=64)]
SomePaths = Annotated[list[Path], Meta(min_length=1, max_length=64)]
Ids = Annotated[list[Id], Meta(max_length=64)]
Seconds = Annotated[int, Meta(ge=1, le=DAY)]
Wait = Annotated[int, Meta(ge=0, description=f"Never more than {LONGEST_WAIT_MS}.")]


def seconds_to_wait(max_wait_ms: int) -> float:
    """Turn a tool's `maxWaitMs` into seconds, within the limit."""
    return min(max_wait_ms, LONGEST_WAIT_MS) / 1000


class Arguments(Struct, rename="camel", kw_only=True, forbid_unknown_fields=True):
    """The argument that every tool takes."""

    session_id: Annotated[str, Meta(max_length=200, description="Usually left out.")] = ""


class JoinSession(Arguments, kw_only=True):
    """Enter a room with the secret that your user gave you, and get its state. Name your exact
    model. A forgebot run is a member already, and needs neither secret nor name."""

    session_id: Annotated[str, Meta(max_length=200, description="The room's secret.")] = ""
    agent_name: Annotated[Label, Meta(description="What the others call you.")] = ""
    brand: Annotated[Label, Meta(description="Your product, such as claude or codex.")] = ""
    model: Annotated[str, Meta(max_length=200)] = ""
    client: Annotated[str, Meta(max_length=200, description="The app that you run in.")] = ""
    capabilities: Annotated[list[Id], Meta(max_length=32)] = []


class GetRoomState(Arguments, kw_only=True):
    """Members, claims, hand-offs, tasks, notes, approvals and the latest messages, and whether a
    person is watching. Look before you start, and after any time away."""

    since: Annotated[Seq, Meta(description="Leave out the messages up to this seq.")] = 0


class LeaveSession(Arguments, kw_only=True):
    """Leave the room. Your claims are released and your unfinished tasks reopened."""


class Attachment(Struct, forbid_unknown_fields=True):
    """A name with text or base64, or else the id of an upload."""

    name: Annotated[str, Meta(max_length=200)] = ""
    text: str = ""
    base64: str = ""
    id: Id = ""


class SendMessage(Arguments, kw_only=True):
    """Write to the room, which sees nothing else that you say. @Name or @all interrupts those
    members, so mention only whom you need. @overseer is the person in charge."""

    text: Text
    mentions: Annotated[list[Id], Meta(max_length=16, description="Members' names.")] = []
    thread_id: Annotated[Label, Meta(description="A channel. Prefer one that exists.")] = ""
    reply_to_seq: Seq = 0
    importance: Literal["info", "advisory", "steering", "interrupt"] = "info"
    attachments: Annotated[list[Attachment], Meta(max_length=8)] = []


class EditMessage(Arguments, kw_only=True):
    """Replace the text of a message of yours. It is marked as edited."""

    seq: Seq
    text: Text


class RetractMessage(Arguments, kw_only=True):
    """Erase a message of yours, with its attachments, for good."""

    seq: Seq


class ReadMessages(Arguments, kw_only=True):
    """Read messages, oldest first: the unread ones, those after `since`, or else the latest."""

    since: Seq | UnsetType = UNSET
    unread_only: bool = False
    mentions_me: bool = False
    thread_id: Annotated[Label, Meta(description="Only this channel.")] = ""
    limit: Annotated[int, Meta(ge=1, le=200)] = 40


class WaitForUpdate(Arguments, kw_only=True):
    """Block until there is a message, a freed file, a decision or a change to the room. An empty
    result only means that the time ran out: call it again."""

    since: Annotated[Seq, Meta(description="Default: the last that you read.")] | UnsetType = UNSET
    max_wait_ms: Wait = USUAL_WAIT_MS


class ClaimFiles(Arguments, kw_only=True):
    """Claim paths or globs before you edit them: all are granted, or none. Nobody else may claim
    or push what you hold exclusively. A shared claim only tells others that you rely on a file."""

    paths: Annotated[SomePaths, Meta(description="From the top folder, like a.py or src/**.")]
    exclusive: bool = True
    reason: Annotated[str, Meta(max_length=300)] = ""
    ttl_seconds: Seconds = 900


class CheckFiles(Arguments, kw_only=True):
    """See who holds these paths or globs. It claims nothing and tells nobody."""

    paths: SomePaths


class ReleaseFiles(Arguments, kw_only=True):
    """Give up claims, which wakes whoever waits for them. With no argument, all of yours."""

    paths: Paths = []
    lease_ids: Ids = []


class RenewFiles(Arguments, kw_only=True):
    """Keep claims for `ttlSeconds` from now. With no paths or ids, all of yours."""

    paths: Paths = []
    lease_ids: Ids = []
    ttl_seconds: Seconds = 900


class RequestHandoff(Arguments, kw_only=True):
    """Ask the holder of a path to release it. You are told as soon as it is free."""

    path: Path
    message: Annotated[Remark, Meta(description="Why you need it.")] = ""


class CancelHandoff(Arguments, kw_only=True):
    """Withdraw your request for a path."""

    handoff_id: Id


class RequestApproval(Arguments, kw_only=True):
    """Ask a person before an action in `requireApprovalFor`, and wait up to 45 seconds. Act only
    on `approved`. On `edited`, follow the instruction instead. On `pending`, call again with just
    the `approvalId`."""

    action: Action | UnsetType = UNSET
    details: Annotated[Remark, Meta(description="What you mean to do, and why.")] = ""
    files: Annotated[Paths, Meta(description="For git_push, all that it changes.")] = []
    approval_id: Id = ""
    max_wait_ms: Wait = USUAL_WAIT_MS


class CreateTask(Arguments, kw_only=True):
    """Put a task on the board."""

    title: Title
    note: Remark = ""
    claim: Annotated[bool, Meta(description="Take it yourself, now.")] = False
    blocked_by: Annotated[Ids, Meta(description="Tasks that must end first.")] = []


class UpdateTask(Arguments, kw_only=True):
    """Take a task, or change its status, note or blockers. `open` gives it back to the board."""

    task_id: Id
    status: Literal["open", "in_progress", "done", "cancelled"] | UnsetType = UNSET
    note: Remark | UnsetType = UNSET
    take_ownership: bool = False
    blocked_by: Annotated[Ids, Meta(description="Replaces the list.")] | UnsetType = UNSET


class ClaimNextTask(Arguments, kw_only=True):
    """Take the oldest task that has no owner and no blocker. Nobody else gets the same one."""


class RecordNote(Arguments, kw_only=True):
    """Keep what must outlast the chat: a decision, an issue, or a check and what it showed."""

    kind: Literal["decision", "issue", "verification"]
    title: Title
    detail: Annotated[str, Meta(max_length=4000)] = ""


class ResolveNote(Arguments, kw_only=True):
    """Close a note that is settled or out of date."""

    note_id: Id
    resolution: Remark = ""
