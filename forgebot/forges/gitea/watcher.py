"""Finds labels, assignees and closings in the timeline, since their webhooks lack details."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from itertools import count

from msgspec import Struct

from forgebot.errors import MalformedWebhook
from forgebot.forges.gitea.api import LEAST_PAGE_SIZE, PAGE_SIZE, Gone, RepoApi, timestamp
from forgebot.forges.gitea.payloads import Issue, Pull, TimelineEntry, User
from forgebot.forges.model import Place, Repo, Subject, Webhook
from forgebot.forges.shapes import Named, Row, from_webhook
from forgebot.forges.watcher import Act, HistoryEntry, PollHint, Watcher

_TOPICS = (
    *("issues", "issue_label", "issue_assign"),
    *("pull_request", "pull_request_label", "pull_request_assign"),
)
KINDS = (*_TOPICS, "status", "action_run_failure")
_ACTS: dict[str, tuple[Act, ...]] = {
    "opened": ("labelled", "assigned"),
    "label_updated": ("labelled",),
    "assigned": ("assigned",),
    "closed": ("closed",),
}


class _Changed(Struct):
    """The webhook of a change to an issue or pull request."""

    action: str
    repository: Row
    issue: Issue | None = None
    pull_request: Pull | None = None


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

    @property
    def act(self) -> Act | None:
        # A label's entry has the text "1" when it was added.
        if self.type == "label" and self.label and self.body:
            return "labelled"
        if self.type == "assignees" and self.assignee and not self.removed_assignee:
            return "assigned"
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
        place, acts = topic.subject(str(payload.repository.id)).place, _ACTS.get(payload.action)
        return PollHint.of_change(place, acts, topic.updated) if acts else None

    async def history(
        self, place: Place, acts: Collection[Act], since: float
    ) -> list[HistoryEntry]:
        api = self._api(await self.forge.repo(place.repo_id, fresh=True))
        path = f"/issues/{place.number}/timeline"
        window = {"since": timestamp(since)}
        # Without `page` it is whole, where the server allows that.
        steps = {step.id: step for step in await api.rows(path, _Step, **window)}
        for page in count(1) if len(steps) >= LEAST_PAGE_SIZE else ():
            more = await api.rows(path, _Step, **window, page=str(page), limit=str(PAGE_SIZE))
            known = len(steps)
            steps |= {step.id: step for step in more}
            if page > 1 and len(steps) == known:
                break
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

    async def open_pulls(self, repo: Repo) -> list[tuple[Subject, float]]:
        with suppress(Gone):
            query = {"state": "open", "sort": "recentupdate", "limit": str(PAGE_SIZE)}
            pulls = await self._api(repo).rows("/pulls", Pull, **query)
            return [(pull.subject(repo.id), pull.updated) for pull in pulls]
        return []
