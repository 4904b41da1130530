"""Verifies GitLab's webhooks, and turns them into events.

A webhook lacks the thread's author, the project's owner and the rest of a review, so those are
fetched. The text, the state and the head commit are taken from the webhook, as they then were.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from forgebot.config.values import Secret
from forgebot.errors import MalformedWebhook
from forgebot.forges import model
from forgebot.forges.gitlab import messages, polling
from forgebot.forges.gitlab.messages import REVIEW_GAP_SECONDS, Message
from forgebot.forges.gitlab.shapes import Commit, Issuable, User, account, path_of
from forgebot.forges.gitlab.signing import require_proof
from forgebot.forges.glance import Glance, Said
from forgebot.forges.http import ForgeClient, server_time
from forgebot.forges.linked import one, skip_if_missing
from forgebot.forges.shapes import Row, from_answer, from_webhook, require_object

THREADS: dict[str, model.SubjectKind] = {
    "Issue Hook": "issue",
    "Confidential Issue Hook": "issue",
    "Merge Request Hook": "pull",
}
_NOTES = ("Note Hook", "Confidential Note Hook")
PIPELINES = "Pipeline Hook"
MOST_WAITS = 10

FindRepo = Callable[[str], Awaitable[model.Repo]]


MOST_NOTES = 1000
LONGEST_TEXT = 10_000


class NoteHistory:
    """Remembers the latest notes' texts, since GitLab does not say what an edit replaced."""

    def __init__(self) -> None:
        self._texts: dict[int, tuple[str | None, str]] = {}

    def advance(self, note_id: int, text: str) -> str | None:
        """Record a note's text and return the one before it, if known. A repeat gives the same."""
        before, latest = self._texts.pop(note_id, (None, None))
        previous = before if text == latest else latest
        if len(text) <= LONGEST_TEXT:
            self._texts[note_id] = previous, text
        if len(self._texts) > MOST_NOTES:
            del self._texts[next(iter(self._texts))]
        return previous


class _Thread(Struct):
    """An issue or merge request as a webhook shows it."""

    iid: int
    state: str
    updated_at: str = ""
    action: str | None = None
    description: str | None = None
    last_commit: Commit | None = None
    author_id: int | None = None


class _Change(Struct):
    """A field's value before an edit."""

    previous: str | None = None


class _Changes(Struct, frozen=True):
    """The fields that an edit changed."""

    description: _Change | None = None
    reviewers: object = None


class _AnyHook(Struct):
    """Any webhook, read only for its project."""

    project: Row | None = None


class _ThreadHook(Struct):
    """The webhook of a change to an issue or merge request."""

    user: User
    object_attributes: _Thread
    project: Row | None = None
    """A group's own work items have none."""
    changes: _Changes | None = None


class _Note(Struct):
    """A note as a webhook shows it."""

    id: int
    noteable_type: str
    note: str | None = None
    action: str = "create"
    system: bool = False
    updated_by_id: int | None = None
    url: str = ""
    type: str | None = None
    """Set for a note in a discussion, which may be one of a review's."""
    internal: bool | None = None


class _NoteHook(Struct):
    """The webhook of a new or edited note."""

    user: User
    """The note's author, even when someone else edited it."""
    object_attributes: _Note
    project: Row | None = None
    issue: _Thread | None = None
    merge_request: _Thread | None = None


def verify(secret: Secret | None, headers: Mapping[str, str], body: bytes) -> model.Webhook:
    require_proof(secret, headers, body)
    require_object(body)
    kind = headers.get("x-gitlab-event", "")
    return model.Webhook(kind if kind in (*THREADS, *_NOTES, PIPELINES) else "other", body)


def glance(webhook: model.Webhook) -> Glance | None:
    if kind := THREADS.get(webhook.kind):
        return _glance_at_change(from_webhook(webhook.payload, _ThreadHook), kind)
    if webhook.kind not in _NOTES:
        return _glance_at(from_webhook(webhook.payload, _AnyHook).project, "issue", None)
    hook = from_webhook(webhook.payload, _NoteHook)
    note, thread = hook.object_attributes, hook.issue or hook.merge_request
    said = Said(
        author=account(hook.user),
        text="" if note.system or note.internal else note.note or "",
        url=note.url,
        opener_id=str(thread and thread.author_id),
        is_edit=note.action != "create",
        is_whole=not (hook.merge_request and note.type),
    )
    return _glance_at(hook.project, "issue" if hook.issue else "pull", thread, said)


def _glance_at_change(hook: _ThreadHook, kind: model.SubjectKind) -> Glance | None:
    thread = hook.object_attributes
    if (found := _glance_at(hook.project, kind, thread)) is None:
        return None
    if thread.action == "open":
        # A mention is read even if it will be refused, since the operator is shown that.
        return (
            found
            if "@" in (thread.description or "")
            else replace(found, opened_by=account(hook.user))
        )
    is_edited = hook.changes is not None and hook.changes.description is not None
    return replace(found, only_moves=thread.action in ("close", "reopen") and not is_edited)


def _glance_at(
    project: Row | None, kind: model.SubjectKind, thread: _Thread | None, said: Said | None = None
) -> Glance | None:
    if project is None:
        return None
    number = thread.iid if thread else 0
    return Glance(place=model.Place(repo_id=str(project.id), kind=kind, number=number), said=said)


async def read(
    client: ForgeClient, find_repo: FindRepo, history: NoteHistory, webhook: model.Webhook
) -> list[model.Event]:
    if webhook.kind in _NOTES:
        note_hook = from_webhook(webhook.payload, _NoteHook)
        return await _read_note(client, find_repo, history, note_hook)
    if kind := THREADS.get(webhook.kind):
        hook = from_webhook(webhook.payload, _ThreadHook)
        return await _read_thread(client, find_repo, kind, hook)
    return []


async def _fetch(
    client: ForgeClient, repo: model.Repo, kind: model.SubjectKind, thread: _Thread
) -> tuple[Issuable, float]:
    place = model.Place(repo_id=repo.id, kind=kind, number=thread.iid)
    response = await client.request("GET", path_of(place))
    item = from_answer(response, Issuable)
    sha = thread.last_commit.id if thread.last_commit else item.sha
    item = replace(item, state=thread.state, description=thread.description, sha=sha)
    return item, server_time(response)


async def _read_thread(
    client: ForgeClient, find_repo: FindRepo, kind: model.SubjectKind, hook: _ThreadHook
) -> list[model.Event]:
    thread, changes = hook.object_attributes, hook.changes or _Changes()
    action, edit = thread.action, None
    if action != "open" and changes.description:
        previous = changes.description.previous or ""
        if previous != (thread.description or ""):
            edit = model.Edit(editor=account(hook.user), previous_text=previous)
    is_written = action == "open" or edit
    is_moved = action in ("close", "reopen", "merge")
    is_reviewed = action in ("approved", "approval") or (action == "update" and changes.reviewers)
    if not (hook.project and (is_written or is_moved or is_reviewed)):
        return []

    repo = await find_repo(str(hook.project.id))
    item, _ = await _fetch(client, repo, kind, thread)
    if action == "open" and account(item.author).id != str(hook.user.id):
        # Whoever moves an issue opens a copy of it in its author's name.
        return []
    events: list[model.Event] = (
        [messages.of_body(item).as_written(repo, item, edit)] if is_written else []
    )
    if is_reviewed:
        # The webhook does not name the review, and may only mean that reviewers were chosen.
        since = moment(thread.updated_at) - REVIEW_GAP_SECONDS
        found = messages.of_notes(item.web_url, await polling.discussions(client, item.place))
        own = [each for each in found if each.remark.author.id == str(hook.user.id)]
        for each in own:
            if each.pieces[-1].remark.verdict and each.last_at >= since:
                events.append(
                    each.as_written(repo, item, model.Edit() if each.changed_at else None)
                )
    return (
        [*events, model.StateChanged(repo=repo, subject=item.as_subject())] if is_moved else events
    )


def moment(text: str) -> float:
    """Parse a time in any of the formats that GitLab's webhooks use."""
    try:
        return datetime.fromisoformat(
            re.sub(" (?=[+-])", "", text.replace(" UTC", "Z"))
        ).timestamp()
    except ValueError:
        raise MalformedWebhook(f"{text[:40]!r} is not a time") from None


async def _read_note(
    client: ForgeClient, find_repo: FindRepo, history: NoteHistory, hook: _NoteHook
) -> list[model.Event]:
    note = hook.object_attributes
    is_text = not note.system and note.action in ("create", "update")
    if not (hook.project and is_text and note.noteable_type in ("Issue", "MergeRequest")):
        return []
    kind: model.SubjectKind = "issue" if note.noteable_type == "Issue" else "pull"
    if (thread := hook.issue if kind == "issue" else hook.merge_request) is None:
        raise MalformedWebhook("the payload has neither an issue nor a merge request")

    previous = history.advance(note.id, note.note or "")
    repo = await find_repo(str(hook.project.id))
    for _ in range(MOST_WAITS):
        item, now = await _fetch(client, repo, kind, thread)
        if (message := await _message_with(client, item, note)) is None:
            return []
        if not message.may_grow(now):
            break
        await asyncio.sleep(REVIEW_GAP_SECONDS)
    assert message
    if note.action == "create":
        return [message.as_written(repo, item, model.Edit() if message.changed_at else None)]
    edit = model.Edit(editor=await _editor(client, hook), previous_text=previous)
    return [message.only(str(note.id)).as_written(repo, item, edit)]


async def _message_with(client: ForgeClient, item: Issuable, note: _Note) -> Message | None:
    """Find the message that holds a note, or return None if the note is internal or deleted."""
    discussions = await polling.discussions(client, item.place)
    for each in (each for discussion in discussions for each in discussion.notes):
        if each.id == note.id:
            each.body, each.updated_at = note.note, each.created_at
    found = messages.of_notes(item.web_url, discussions)
    return next((each for each in found if each.only(str(note.id)).pieces), None)


async def _editor(client: ForgeClient, hook: _NoteHook) -> model.Account | None:
    editor_id = hook.object_attributes.updated_by_id
    if editor_id == hook.user.id:
        return account(hook.user)
    if editor_id:
        with skip_if_missing():
            return account(await one(client, f"/users/{editor_id}", User))
    return None
