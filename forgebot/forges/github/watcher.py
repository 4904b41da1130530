"""Finds labels, assignees and closings among an issue's events, whose ids no webhook has."""

import math
from collections.abc import Collection
from datetime import datetime

from msgspec import Struct

from forgebot.errors import MalformedWebhook, skip_on_status
from forgebot.forges.github.client import repo_path
from forgebot.forges.github.shapes import Issue, User, account
from forgebot.forges.github.threads import issue_path
from forgebot.forges.linked import PAGE_SIZE, every, one
from forgebot.forges.model import Place, Repo, Subject, Webhook
from forgebot.forges.shapes import Row, WithAction, from_webhook
from forgebot.forges.watcher import Act, HistoryEntry, PollHint, WatchedForge, Watcher

CHECK_EVENTS = ("check_run", "status")
CHECKED_PER_ROUND = 40
"""Repositories whose checks one round of polls reads. GitHub allows 900 reads a minute."""
_ACTS: dict[str, Act] = {"labeled": "labelled", "assigned": "assigned", "closed": "closed"}
_NO_FAILURE = (None, "pending", "success", "neutral", "skipped", "action_required")
_EMPTY_REPOSITORY = 409


class _Changed(Struct):
    """The webhook of a change to an issue or pull request."""

    repository: Row
    issue: Issue | None = None
    pull_request: Issue | None = None


class _CheckRun(Struct):
    """The commit and the result of a check run."""

    head_sha: str
    conclusion: str | None = None


class _Checked(Struct):
    """The webhook of a check run, or else of a commit status."""

    repository: Row
    check_run: _CheckRun | None = None
    sha: str = ""
    state: str | None = None


class _Label(Struct):
    """A label of an issue or pull request."""

    name: str | None = None


class _Event(Struct):
    """One event in the history of an issue or pull request."""

    id: int
    event: str
    created_at: datetime
    actor: User | None = None
    label: _Label | None = None
    assignee: User | None = None
    assigner: User | None = None
    """Who did it. `actor` may then be the assignee."""


class GitHubWatcher(Watcher):
    """The `Watcher` of GitHub."""

    def __init__(self, forge: WatchedForge) -> None:
        super().__init__(forge)
        self._turns: dict[str, int] = {}

    def is_due_for_checks(self, repo: Repo) -> bool:
        """Let many repositories take turns. A failure is looked for a day back, so none is lost."""
        # Each starts at its own number, which spreads them evenly over the rounds.
        turn = self._turns[repo.id] = self._turns.get(repo.id, len(self._turns)) + 1
        return turn % math.ceil(len(self._turns) / CHECKED_PER_ROUND) == 0

    def hint(self, webhook: Webhook) -> PollHint | None:
        if webhook.kind in CHECK_EVENTS:
            checked = from_webhook(webhook.payload, _Checked)
            run = checked.check_run or _CheckRun(checked.sha, checked.state)
            has_failed = run.conclusion not in _NO_FAILURE
            return PollHint.of_failure(checked.repository.id, run.head_sha) if has_failed else None
        if webhook.kind not in ("issues", "pull_request"):
            return None
        if (act := _ACTS.get(from_webhook(webhook.payload, WithAction).action)) is None:
            return None
        payload = from_webhook(webhook.payload, _Changed)
        if (topic := payload.pull_request or payload.issue) is None:
            raise MalformedWebhook("the payload has neither an issue nor a pull request")
        place = topic.as_subject(str(payload.repository.id)).place
        return PollHint.of_change(place, [act], topic.updated_at.timestamp(), is_promised=True)

    async def history(
        self, place: Place, acts: Collection[Act], since: float
    ) -> list[HistoryEntry]:
        events = await every(self.forge.client, f"{issue_path(place)}/events", _Event)
        merged = any(each.event == "merged" for each in events)
        return [
            HistoryEntry(
                id=str(each.id),
                act=_ACTS[each.event],
                actor=account(each.assigner if each.event == "assigned" else each.actor),
                at=each.created_at.timestamp(),
                label=(each.label and each.label.name) or "",
                assignee=each.assignee.login if each.assignee else "",
                merged=merged and each.event == "closed",
            )
            for each in events
            if each.event in _ACTS
        ]

    async def open_pulls(self, repo: Repo) -> list[tuple[Subject, float]]:
        query = {"sort": "updated", "direction": "desc", "per_page": PAGE_SIZE}
        path = f"{repo_path(repo.id)}/pulls"
        pulls = await one(self.forge.client, path, list[Issue], params=query)
        return [(pull.as_subject(repo.id), pull.updated_at.timestamp()) for pull in pulls]

    async def tip(self, repo: Repo) -> str | None:
        with skip_on_status(_EMPTY_REPOSITORY):
            return await super().tip(repo)
        return None
