"""Finds labels and closings in their lists of events, and other acts in system notes."""

import re
from collections.abc import Collection
from datetime import datetime
from functools import partial

from msgspec import Struct

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.gitlab.messages import DESCRIPTION_EDITS
from forgebot.forges.gitlab.shapes import Issuable, Note, User, account, path_of
from forgebot.forges.gitlab.webhooks import PIPELINES, THREADS, moment
from forgebot.forges.linked import PAGE_SIZE, every, one
from forgebot.forges.model import Place, Repo, Subject, Webhook
from forgebot.forges.shapes import Named, Row, from_webhook
from forgebot.forges.watcher import Act, HistoryEntry, PollHint, Watcher

# As in "assigned to @a, @b, and @c and unassigned @d".
_NAMING: dict[Act, re.Pattern[str]] = {
    "assigned": re.compile(r"assigned to (.*?)(?: and unassigned .*)?"),
    "unassigned": re.compile(r"(?:assigned to .* and )?unassigned (.*)"),
    "review_requested": re.compile(r"requested review from (.*?)(?: and removed .*)?"),
}
_PLAIN: dict[Act, re.Pattern[str]] = {
    "ready": re.compile(r"marked this merge request as \*\*ready\*\*"),
    "pushed": re.compile(r"added \d+ commits?\b"),
}


class _Thread(Struct):
    """An issue or merge request as a webhook shows it."""

    iid: int
    updated_at: str = ""
    action: str | None = None
    title: str = ""
    description: str | None = None
    oldrev: str | None = None
    """The head before a push."""


class _Change(Struct):
    """The labels, assignees or reviewers before and after a change."""

    previous: list[Row] | None = None
    current: list[Row] | None = None

    @property
    def adds(self) -> bool:
        return any(each not in (self.previous or ()) for each in self.current or ())


class _Changes(Struct):
    """The fields that an edit changed."""

    labels: _Change | None = None
    assignees: _Change | None = None
    reviewers: _Change | None = None
    title: object = None
    """A draft is marked in its title."""


class _ThreadHook(Struct):
    """The webhook of a change to an issue or merge request."""

    object_attributes: _Thread
    project: Row | None = None
    changes: _Changes | None = None
    assignees: list[User] | None = None
    reviewers: list[Row] | None = None


class _Pipeline(Struct):
    """The commit and the result of a pipeline."""

    sha: str
    status: str


class _Request(Struct):
    """The merge request that a pipeline ran for."""

    iid: int
    target_project_id: int


class _PipelineHook(Struct):
    """The webhook of a pipeline."""

    object_attributes: _Pipeline
    project: Row
    merge_request: _Request | None = None


class _Event(Struct):
    """One event in the history of an issue or pull request."""

    id: int
    created_at: datetime
    user: User | None = None
    action: str = ""
    label: Named | None = None
    state: str = ""

    def as_entry(self, act: Act) -> HistoryEntry:
        return HistoryEntry(
            id=str(self.id),
            act=act,
            actor=account(self.user),
            at=self.created_at.timestamp(),
            label=self.label.name if self.label else "",
            merged=self.state == "merged",
        )


class GitLabWatcher(Watcher):
    """The `Watcher` of GitLab."""

    def hint(self, webhook: Webhook) -> PollHint | None:
        if webhook.kind == PIPELINES:
            return _pipeline_hint(from_webhook(webhook.payload, _PipelineHook))
        if (kind := THREADS.get(webhook.kind)) is None:
            return None
        hook = from_webhook(webhook.payload, _ThreadHook)
        thread, changes = hook.object_attributes, hook.changes or _Changes()
        is_new = thread.action == "open"
        signs: dict[Act, object] = {
            "labelled": is_new or (changes.labels and changes.labels.adds),
            "assigned": hook.assignees if is_new else changes.assignees,
            "unassigned": not is_new and changes.assignees,
            "review_requested": hook.reviewers if is_new else changes.reviewers,
            "ready": not is_new and changes.title,
            "pushed": thread.oldrev,
            "closed": thread.action in ("close", "merge"),
        }
        if not (hook.project and (acts := [act for act, sign in signs.items() if sign])):
            return None
        place = Place(repo_id=str(hook.project.id), kind=kind, number=thread.iid)
        # A review changes the reviewers too, and not every new title or push leaves such a note.
        sure = {"assigned", "unassigned", "closed", *([] if is_new else ["labelled"])}
        is_asked = hook.reviewers if is_new else changes.reviewers and changes.reviewers.adds
        is_promised = bool(is_asked or sure.intersection(acts))
        hint = PollHint.of_change(place, acts, moment(thread.updated_at), is_promised=is_promised)
        assignees = [user.username for user in hook.assignees or ()]
        return hint.showing(thread.title, thread.description, assignees)

    async def history(
        self, place: Place, acts: Collection[Act], since: float
    ) -> list[HistoryEntry]:
        client, path, found = self.forge.client, path_of(place), []
        if "labelled" in acts:
            events = await every(client, f"{path}/resource_label_events", _Event)
            found += [e.as_entry("labelled") for e in events if e.action == "add" and e.label]
        if "closed" in acts:
            events = await every(client, f"{path}/resource_state_events", _Event)
            found += [e.as_entry("closed") for e in events if e.state in ("closed", "merged")]
        if any(act in _NAMING or act in _PLAIN for act in acts):
            found += [entry for note in await self._system_notes(place) for entry in _acts(note)]
        return found

    async def _system_notes(self, place: Place) -> list[Note]:
        notes = await every(self.forge.client, f"{path_of(place)}/notes", Note)
        return sorted((note for note in notes if note.system), key=lambda note: note.id)

    async def may_be_edited(self, place: Place, since: float) -> bool:
        # Newer versions wrap the note about a title in HTML.
        signs = (*DESCRIPTION_EDITS, "changed title")
        return any(
            note.created_at.timestamp() > since and any(sign in (note.body or "") for sign in signs)
            for note in await self._system_notes(place)
        )

    async def open_pulls(self, repo: Repo) -> list[tuple[Subject, float]]:
        query = {"state": "opened", "order_by": "updated_at", "per_page": PAGE_SIZE}
        path = f"/projects/{repo.id}/merge_requests"
        try:
            pulls = await one(self.forge.client, path, list[Issuable], params=query)
        except ForgeError as error:
            # A project may have them switched off.
            if error.status != 403 or isinstance(error, ForgeUnavailable):
                raise
            return []
        return [(pull.as_subject(), pull.updated_at.timestamp()) for pull in pulls]


def _pipeline_hint(hook: _PipelineHook) -> PollHint | None:
    """Make a hint from a failed pipeline.

    A merge request's pipeline may run on the result of merging, which is no branch's head.
    """
    pipeline, request = hook.object_attributes, hook.merge_request
    if pipeline.status not in ("failed", "canceled"):
        return None
    if request:
        return PollHint.of_failure(request.target_project_id, pipeline.sha, request.iid)
    return PollHint.of_failure(hook.project.id, pipeline.sha)


def _acts(note: Note) -> list[HistoryEntry]:
    """Read what a system note says was done, with one entry for each user that it names."""
    text, at = note.body or "", note.created_at.timestamp()
    entry = partial(HistoryEntry, actor=account(note.author), at=at)
    found = [entry(id=str(note.id), act=act) for act, words in _PLAIN.items() if words.match(text)]
    for act, words in _NAMING.items():
        named = words.fullmatch(text)
        for login in re.findall(r"@([\w.-]+)", named[1]) if named else ():
            found.append(entry(id=f"{note.id}:{login}", act=act, assignee=login))
    return found
