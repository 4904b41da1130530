"""Finds labels and closings in their lists of events, and assignments in system notes."""

import re
from collections.abc import Collection
from datetime import datetime

from msgspec import Struct

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.gitlab.shapes import Issuable, Note, User, account, path_of
from forgebot.forges.gitlab.webhooks import PIPELINES, THREADS, moment
from forgebot.forges.linked import PAGE_SIZE, every, one
from forgebot.forges.model import Place, Repo, Subject, Webhook
from forgebot.forges.shapes import Named, Row, from_webhook
from forgebot.forges.watcher import Act, HistoryEntry, PollHint, Watcher

# As in "assigned to @a, @b, and @c and unassigned @d".
_ASSIGNED = re.compile(r"assigned to (.*?)(?: and unassigned .*)?")


class _Thread(Struct):
    """An issue or merge request as a webhook shows it."""

    iid: int
    updated_at: str = ""
    action: str | None = None


class _Change(Struct):
    """The labels or assignees before and after a change."""

    previous: list[Row] | None = None
    current: list[Row] | None = None

    @property
    def adds(self) -> bool:
        return any(each not in (self.previous or ()) for each in self.current or ())


class _Changes(Struct):
    """The fields that an edit changed."""

    labels: _Change | None = None
    assignees: _Change | None = None


class _ThreadHook(Struct):
    """The webhook of a change to an issue or merge request."""

    object_attributes: _Thread
    project: Row | None = None
    changes: _Changes | None = None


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
            "assigned": is_new or (changes.assignees and changes.assignees.adds),
            "closed": thread.action in ("close", "merge"),
        }
        if not (hook.project and (acts := [act for act, sign in signs.items() if sign])):
            return None
        place = Place(repo_id=str(hook.project.id), kind=kind, number=thread.iid)
        return PollHint.of_change(place, acts, moment(thread.updated_at), is_promised=not is_new)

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
        if "assigned" in acts:
            for note in await every(client, f"{path}/notes", Note):
                found += _assignments(note)
        return found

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


def _assignments(note: Note) -> list[HistoryEntry]:
    found = _ASSIGNED.fullmatch(note.body or "") if note.system else None
    return [
        HistoryEntry(
            id=f"{note.id}:{login}",
            act="assigned",
            actor=account(note.author),
            at=note.created_at.timestamp(),
            assignee=login,
        )
        for login in (re.findall(r"@([\w.-]+)", found[1]) if found else ())
    ]
