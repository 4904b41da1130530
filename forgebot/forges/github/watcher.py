"""Finds labels, assignees and other acts among an issue's events, whose ids no webhook has."""

import math
from collections.abc import Collection
from datetime import datetime

from msgspec import Struct

from forgebot.errors import MalformedWebhook, skip_on_status
from forgebot.forges.github import pushes
from forgebot.forges.github.client import GitHubClient, repo_path
from forgebot.forges.github.shapes import Issue, User, account
from forgebot.forges.github.threads import issue_path, last_edits
from forgebot.forges.linked import PAGE_SIZE, every, one
from forgebot.forges.model import Place, Repo, Subject, Webhook
from forgebot.forges.shapes import Row, WithAction, from_webhook
from forgebot.forges.watcher import ASSIGNING, Act, HistoryEntry, PollHint, WatchedForge, Watcher

CHECK_EVENTS = ("check_run", "status")
CHECKED_PER_ROUND = 40
"""Repositories whose checks one round of polls reads. GitHub allows 900 reads a minute."""
_ACTS: dict[str, Act] = {
    "labeled": "labelled",
    "assigned": "assigned",
    "unassigned": "unassigned",
    "closed": "closed",
    "review_requested": "review_requested",
    "ready_for_review": "ready",
    "synchronize": "pushed",
}
_NO_FAILURE = (None, "pending", "success", "neutral", "skipped", "action_required")
_EMPTY_REPOSITORY = 409


class _Changed(Struct):
    """The webhook of a change to an issue or pull request."""

    repository: Row
    issue: Issue | None = None
    pull_request: Issue | None = None
    requested_team: object = None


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
    requested_reviewer: User | None = None
    review_requester: User | None = None

    @property
    def doer(self) -> User | None:
        return self.assigner if self.event in ASSIGNING else self.review_requester or self.actor

    @property
    def login(self) -> str:
        """Who was assigned, unassigned or asked for a review. Empty for a team."""
        user = self.assignee or self.requested_reviewer
        return user.login if user else ""


class GitHubWatcher(Watcher):
    """The `Watcher` of GitHub."""

    def __init__(self, forge: WatchedForge) -> None:
        super().__init__(forge)
        self._turns: dict[str, int] = {}

    def is_due_for_checks(self, repo: Repo) -> bool:
        """Let many repositories take turns. A failure is looked for a day back, so none is lost."""
        if repo.id not in self._turns:
            # The first round only counts them. Each starts at its own number, which spreads them
            # evenly over the rounds.
            self._turns[repo.id] = len(self._turns)
            return False
        self._turns[repo.id] += 1
        return self._turns[repo.id] % math.ceil(len(self._turns) / CHECKED_PER_ROUND) == 0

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
        acts = ASSIGNING if act in ASSIGNING else [act]
        hint = PollHint.of_change(place, acts, topic.updated_at.timestamp(), is_promised=True)
        assignees = [account(user).login for user in topic.assignees or ()]
        return None if payload.requested_team else hint.showing(topic.title, topic.body, assignees)

    async def history(
        self, place: Place, acts: Collection[Act], since: float
    ) -> list[HistoryEntry]:
        pushed = await pushes.history(self.forge.client, place) if "pushed" in acts else []
        events = await self._events(place) if set(acts) != {"pushed"} else []
        merged = any(each.event == "merged" for each in events)
        return pushed + [
            HistoryEntry(
                id=str(each.id),
                act=_ACTS[each.event],
                actor=account(each.doer),
                at=each.created_at.timestamp(),
                label=(each.label and each.label.name) or "",
                assignee=each.login,
                merged=merged and each.event == "closed",
            )
            for each in events
            if each.event in _ACTS and (each.login or each.event != "review_requested")
        ]

    async def _events(self, place: Place) -> list[_Event]:
        return await every(self.forge.client, f"{issue_path(place)}/events", _Event)

    async def may_be_edited(self, place: Place, since: float) -> bool:
        client = self.forge.client
        assert isinstance(client, GitHubClient)
        issue = await one(client, issue_path(place), Issue)
        edits = await last_edits(client, place.repo_id, [issue])
        if edits.get(issue.node_id, issue.touched_at) > since:
            return True
        renames = (each for each in await self._events(place) if each.event == "renamed")
        return any(each.created_at.timestamp() > since for each in renames)

    async def open_pulls(self, repo: Repo) -> list[tuple[Subject, float]]:
        query = {"sort": "updated", "direction": "desc", "per_page": PAGE_SIZE}
        path = f"{repo_path(repo.id)}/pulls"
        pulls = await one(self.forge.client, path, list[Issue], params=query)
        return [(pull.as_subject(repo.id), pull.updated_at.timestamp()) for pull in pulls]

    async def tip(self, repo: Repo) -> str | None:
        with skip_on_status(_EMPTY_REPOSITORY):
            return await super().tip(repo)
        return None
