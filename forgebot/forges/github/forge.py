"""The adapter for GitHub. Its longer operations are in the modules beside it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import httpx

from forgebot.forges import model
from forgebot.forges.api_rules import ApiCall
from forgebot.forges.github import checks, files, hooks, polling, threads, webhooks
from forgebot.forges.github.app import AppClient
from forgebot.forges.github.client import repo_path
from forgebot.forges.github.code import GitHubCode
from forgebot.forges.github.directory import GitHubDirectory
from forgebot.forges.github.line_reviews import GitHubReviews
from forgebot.forges.github.pulls import GitHubPulls
from forgebot.forges.github.rules import RULES
from forgebot.forges.github.shapes import Issue, Repository, Review, Text, account
from forgebot.forges.github.threads import issue_path, pull_path
from forgebot.forges.github.watcher import GitHubWatcher
from forgebot.forges.glance import Glance
from forgebot.forges.http import server_time
from forgebot.forges.linked import escaped, every, followed, one, skip_if_missing
from forgebot.forges.model import Account, Attachment, Check, Cursor, Event, Place, Repo, Subject
from forgebot.forges.shapes import Row, from_answer

_EYES = """mutation($id: ID!) {
  addReaction(input: {subjectId: $id, content: EYES}) { clientMutationId }
}"""


class GitHubForge(GitHubDirectory):
    """The `Forge` interface on GitHub."""

    max_comment_characters = 65_536
    api_rules = RULES

    # Receiving events

    def verify(self, headers: Mapping[str, str], body: bytes) -> model.Webhook:
        return webhooks.verify(self.settings.webhook_secret, headers, body)

    def glance(self, webhook: model.Webhook) -> Glance | None:
        return webhooks.glance(webhook)

    async def read(self, webhook: model.Webhook) -> list[Event]:
        return await webhooks.read(self.client, webhook)

    async def clock(self) -> float:
        path = "/app" if isinstance(self.client, AppClient) else "/user"
        return server_time(await self.client.request("GET", path))

    async def scan(self, repo: Repo, cursor: Cursor) -> tuple[list[Event], Cursor]:
        return await polling.poll(self.client, repo, cursor)

    @cached_property
    def watcher(self) -> GitHubWatcher:
        return GitHubWatcher(self)

    async def ensure_hook(self, target: str, url: str, admin_token: str) -> model.HookResult:
        return await hooks.ensure(self.client, self.hook_secret(), target, url, admin_token)

    # Users, teams and repositories

    async def fetch_repo(self, repo_id: str) -> Repo:
        return (await one(self.client, repo_path(repo_id), Repository)).as_repo()

    # Reading

    async def topic(self, place: Place) -> model.Topic:
        if place.kind == "issue":
            issue = await one(self.client, issue_path(place), Issue)
            if not issue.is_pull:
                return issue.as_topic(issue.as_subject(place.repo_id), issue.comments)
        pull = await one(self.client, pull_path(place), Issue)
        subject = await self.without_lost_branch(pull.as_subject(place.repo_id))
        return pull.as_topic(subject)

    def branch_path(self, repo_id: str, branch: str) -> str:
        return f"{repo_path(repo_id)}/git/ref/heads/{escaped(branch, slashes=True)}"

    async def comments(self, subject: Subject) -> list[model.Remark]:
        place = subject.place
        found = await threads.conversation(self.client, place)
        if place.kind == "pull":
            found += await threads.reviews(self.client, place, await self.repo(place.repo_id))
        return sorted((message.remark for message in found), key=lambda each: each.created_at)

    async def attachments(self, place: Place) -> list[Attachment]:
        return await files.attachments(self.client, self.settings.url, place)

    def download(self, place: Place, attachment: Attachment) -> AsyncIterator[bytes]:
        return files.download(self.client, self.settings.url, place, attachment.url)

    async def checks(self, repo_id: str, commit: str) -> list[Check]:
        return await checks.checks(self.client, repo_id, commit)

    async def check_log(self, repo_id: str, check: Check) -> str:
        return await checks.log(self.client, repo_id, check.log_id) if check.log_id else ""

    # Writing

    async def post(self, place: Place, text: str) -> str:
        path = f"{issue_path(place)}/comments"
        if place.line and place.line.discussion:
            path = f"{pull_path(place)}/comments/{int(place.line.discussion)}/replies"
        response = await self.client.request("POST", path, json={"body": text})
        return str(from_answer(response, Row).id)

    async def find_post(self, place: Place, marker: str, bot: Account) -> str | None:
        path = pull_path(place) if place.line and place.line.discussion else issue_path(place)
        for each in await every(self.client, f"{path}/comments", Text):
            if account(each.user).id == bot.id and (each.body or "").rstrip().endswith(marker):
                return str(each.id)
        return None

    async def edit(self, place: Place, post_id: str, text: str) -> None:
        path = f"{repo_path(place.repo_id)}/issues/comments/{int(post_id)}"
        await self.client.request("PATCH", path, json={"body": text})

    async def react(self, place: Place, kind: model.RemarkKind, remark_id: str) -> None:
        if kind == "review":
            return await self._react_to_review(place, int(remark_id))
        listing = f"{repo_path(place.repo_id)}/{'pulls' if kind == 'inline' else 'issues'}/comments"
        path = issue_path(place) if kind == "body" else f"{listing}/{int(remark_id)}"
        await self.client.request("POST", f"{path}/reactions", json={"content": "eyes"})
        return None

    async def _react_to_review(self, place: Place, number: int) -> None:
        review = await one(self.client, f"{pull_path(place)}/reviews/{number}", Review)
        if review.body:
            # REST has no reactions to a review.
            await self.client.graphql(place.repo_id, _EYES, id=review.node_id)
            return
        # Without text it has no box of its own, in which a reaction could show.
        comments = await threads.inline_comments(self.client, place)
        if own := [each.id for each in comments if each.pull_request_review_id == number]:
            await self.react(place, "inline", str(min(own)))

    async def labels(self, repo_id: str) -> list[model.Label]:
        return await every(self.client, f"{repo_path(repo_id)}/labels", model.Label)

    async def label(self, place: Place, label: model.Label, *, remove: bool = False) -> None:
        path = f"{issue_path(place)}/labels"
        if remove:
            with skip_if_missing():
                await self.client.request("DELETE", f"{path}/{escaped(label.name)}")
        else:
            await self.client.request("POST", path, json={"labels": [label.name]})

    async def upload(self, place: Place, name: str, content: bytes) -> str:
        return await files.upload(self.client, place, name, content)

    @property
    def pulls(self) -> GitHubPulls:
        return GitHubPulls(self.client)

    @property
    def reviews(self) -> GitHubReviews:
        return GitHubReviews(self, self.client)

    @property
    def code(self) -> GitHubCode:
        return GitHubCode(self.client)

    # For the proxy

    async def git_login(self, repo: Repo) -> str:
        return f"x-access-token:{await self.client.token(repo_path(repo.id))}"

    async def call(self, repo_id: str, call: ApiCall) -> httpx.Response:
        path = repo_path(repo_id) + call.path
        response = await self.client.send(
            call.rule.method, path, params=call.query, json=call.body, stream=True
        )
        # The address to which a log redirects is a credential.
        return (
            await followed(self.client, response) if call.rule.path.endswith("/logs") else response
        )

    def author_id(self, item: Any) -> str:
        return super().author_id(item) if isinstance(item, dict) and item.get("user") else ""

    def secrets(self) -> Sequence[str]:
        return [*super().secrets(), *self.client.issued_tokens()]
