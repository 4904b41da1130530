"""Finds labels, assignees and other acts in the timeline, since their webhooks lack details."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from itertools import count

from msgspec import Struct

from forgebot.errors import MalformedWebhook
from forgebot.forges.gitea.api import LEAST_PAGE_SIZE, PAGE_SIZE, Gone, RepoApi, timestamp
from forgebot.forges.gitea.payloads import TICK, Issue, Pull, TimelineEntry, User
from forgebot.forges.gitea.pulls import DRAFT
from forgebot.forges.model import Place, Repo, Subject, Webhook
from forgebot.forges.shapes import Named, Row, from_webhook
from forgebot.forges.watcher import ASSIGNING, Act, HistoryEntry, PollHint, Watcher

_TOPICS = (
    *("issues", "issue_label", "issue_assign"),
    *("pull_request", "pull_request_label", "pull_request_assign"),
    *("pull_request_review_request", "pull_request_sync"),
)
KINDS = (*_TOPICS, "status", "action_run_failure")
_ACTS: dict[str, tuple[Act, ...]] = {
    "opened": ("labelled", "assigned", "review_requested"),
    "edited": ("ready",),
    "label_updated": ("labelled",),
    "assigned": ASSIGNING,
    "unassigned": ASSIGNING,
    "review_requested": ("review_requested",),
    "synchronized": ("pushed",),
    "closed": ("closed",),
}
OPENING_SECONDS = 60


class _Pull(Pull, kw_only=True):
    """A pull request with those whose review it awaits."""

    requested_reviewers: list[Row | None] | None = None


class _Changed(Struct):
    """The webhook of a change to an issue or pull request."""

    action: str
    repository: Row
    issue: Issue | None = None
    pull_request: _Pull | None = None


class _Status(Struct):
    """The webhook of a commit status."""

    sha: str
    state: str
    repository: Row


class _Run(Struct):
    """A run of Forgejo's Actions."""

    commit_sha: str
    repository: Row


class _RunFailed(Struct):
    """The webhook of a failed run. Forgejo has none for commit statuses."""

    run: _Run


class _Step(TimelineEntry, kw_only=True):
    """A timeline entry, with the label or assignee that it concerns."""

    label: Named | None = None
    assignee: User | None = None
    removed_assignee: bool = False
    old_title: str = ""
    new_title: str = ""

    @property
    def act(self) -> Act | None:
        # A label's entry has the text "1" when it was added.
        if self.type == "label" and self.label and self.body:
            return "labelled"
        if self.type == "assignees" and self.assignee:
            return "unassigned" if self.removed_assignee else "assigned"
        if self.type == "review_request" and self.assignee and not self.removed_assignee:
            return "review_requested"
        if self.type == "pull_push":
            return "pushed"
        is_draft = DRAFT.recognised.match
        if self.type == "change_title" and is_draft(self.old_title):
            return None if is_draft(self.new_title) else "ready"
        return "closed" if self.type in ("close", "merge_pull") else None


class GiteaWatcher(Watcher):
    """The `Watcher` of Forgejo and Gitea."""

    def _api(self, repo: Repo) -> RepoApi:
        return RepoApi(self.forge.client, repo, partial(self.forge.repo, repo.id, fresh=True))

    def hint(self, webhook: Webhook) -> PollHint | None:
        if webhook.kind == "status":
            status = from_webhook(webhook.payload, _Status)
            has_failed = status.state in ("failure", "error")
            return PollHint.of_failure(status.repository.id, status.sha) if has_failed else None
        if webhook.kind == "action_run_failure":
            run = from_webhook(webhook.payload, _RunFailed).run
            return PollHint.of_failure(run.repository.id, run.commit_sha)
        if webhook.kind not in _TOPICS:
            return None
        payload = from_webhook(webhook.payload, _Changed)
        if (topic := payload.pull_request or payload.issue) is None:
            raise MalformedWebhook("the payload has neither an issue nor a pull request")
        place, acts = topic.subject(str(payload.repository.id)).place, _ACTS.get(payload.action, ())
        assignees = [user.login for user in topic.assignees or ()]
        if payload.action == "opened":
            # Most are opened with neither, and their mention should wait for no request.
            reviewers = payload.pull_request and payload.pull_request.requested_reviewers
            signs = {"assigned": assignees, "review_requested": reviewers}
            acts = tuple(act for act in acts if signs.get(act, True))
        hint = PollHint.of_change(place, acts, topic.updated)
        return hint.showing(topic.title, topic.body, assignees) if acts else None

    async def history(
        self, place: Place, acts: Collection[Act], since: float
    ) -> list[HistoryEntry]:
        api = self._api(await self.forge.repo(place.repo_id, fresh=True))
        path = f"/issues/{place.number}/timeline"
        window = {} if "pushed" in acts else {"since": timestamp(since)}
        # Without `page` it is whole, where the server allows that.
        steps = {step.id: step for step in await api.rows(path, _Step, **window)}
        for page in count(1) if len(steps) >= LEAST_PAGE_SIZE else ():
            more = await api.rows(path, _Step, **window, page=str(page), limit=str(PAGE_SIZE))
            known = len(steps)
            steps |= {step.id: step for step in more}
            if page > 1 and len(steps) == known:
                break
        pushes = [step for step in steps.values() if step.act == "pushed"]
        if "pushed" in acts and pushes:
            # The commits with which a pull request is opened are entered as its first push.
            first = min(pushes, key=lambda step: step.id)
            if first.created <= (await api.issue(place.number)).created + OPENING_SECONDS:
                del steps[first.id]
        return [
            HistoryEntry(
                id=str(step.id),
                act=step.act,
                actor=step.author,
                at=step.created,
                label=step.label.name if step.label else "",
                assignee=step.assignee.login if step.assignee else "",
                merged=step.type == "merge_pull",
            )
            for step in steps.values()
            if step.act
        ]

    async def may_be_edited(self, place: Place, since: float) -> bool:
        # An edit leaves no entry, and a comment or a label moves the time of change as it does.
        api = self._api(await self.forge.repo(place.repo_id, fresh=True))
        return (await api.issue(place.number)).updated > since + TICK

    async def open_pulls(self, repo: Repo) -> list[tuple[Subject, float]]:
        with suppress(Gone):
            query = {"state": "open", "sort": "recentupdate", "limit": str(PAGE_SIZE)}
            pulls = await self._api(repo).rows("/pulls", Pull, **query)
            return [(pull.subject(repo.id), pull.updated) for pull in pulls]
        return []
