"""The adapter for GitLab. Its longer operations are in the modules beside it."""

from collections.abc import AsyncIterator, Mapping
from functools import cached_property, partial
from typing import Any

import httpx

from forgebot.forges import model
from forgebot.forges.api_rules import ApiCall
from forgebot.forges.gitlab import (
    checks,
    files,
    hooks,
    messages,
    polling,
    privacy,
    quick_actions,
    webhooks,
)
from forgebot.forges.gitlab.code import GitLabCode
from forgebot.forges.gitlab.directory import GitLabDirectory
from forgebot.forges.gitlab.line_reviews import GitLabReviews
from forgebot.forges.gitlab.pulls import GitLabPulls
from forgebot.forges.gitlab.rules import RULES
from forgebot.forges.gitlab.shapes import Issuable, Note, Project, account, path_of
from forgebot.forges.gitlab.watcher import GitLabWatcher
from forgebot.forges.gitlab.webhooks import NoteHistory
from forgebot.forges.glance import Glance
from forgebot.forges.http import server_time
from forgebot.forges.linked import escaped, every, one, skip_if_missing
from forgebot.forges.model import Account, Attachment, Check, Cursor, Event, Place, Repo, Subject
from forgebot.forges.shapes import Row, from_answer


class GitLabForge(GitLabDirectory):
    """The `Forge` interface on GitLab."""

    # GitLab takes a million bytes. A character may need four, and defusing adds a few.
    max_comment_characters = 240_000
    api_rules = RULES
    owners_nest = True

    @property
    def token(self) -> str:
        assert self.settings.token, "the settings require one"
        return self.settings.token.value

    @cached_property
    def _history(self) -> NoteHistory:
        return NoteHistory()

    # Receiving events

    def verify(self, headers: Mapping[str, str], body: bytes) -> model.Webhook:
        return webhooks.verify(self.settings.webhook_secret, headers, body)

    def glance(self, webhook: model.Webhook) -> Glance | None:
        return webhooks.glance(webhook)

    async def read(self, webhook: model.Webhook) -> list[Event]:
        find_repo = partial(self.repo, fresh=True)
        return await webhooks.read(self.client, find_repo, self._history, webhook)

    async def clock(self) -> float:
        return server_time(await self.client.request("GET", "/user"))

    async def scan(self, repo: Repo, cursor: Cursor) -> tuple[list[Event], Cursor]:
        return await polling.poll(self.client, repo, cursor)

    @property
    def watcher(self) -> GitLabWatcher:
        return GitLabWatcher(self)

    async def ensure_hook(self, target: str, url: str, admin_token: str) -> model.HookResult:
        return await hooks.ensure(self.client, self.hook_secret(), target, url, admin_token)

    # Users, teams and repositories

    async def fetch_repo(self, repo_id: str) -> Repo:
        return (await one(self.client, f"/projects/{int(repo_id)}", Project)).as_repo()

    # Reading

    async def topic(self, place: Place) -> model.Topic:
        item = await one(self.client, path_of(place), Issuable)
        return model.Topic(
            subject=await self.without_lost_branch(item.as_subject()),
            body=item.as_body(),
            labels=tuple(item.labels or ()),
            assignees=tuple(user.username for user in item.assignees or ()),
            comment_count=item.user_notes_count if place.kind == "issue" else None,
        )

    def branch_path(self, repo_id: str, branch: str) -> str:
        return f"/projects/{repo_id}/repository/branches/{escaped(branch)}"

    async def comments(self, subject: Subject) -> list[model.Remark]:
        found = await polling.discussions(self.client, subject.place)
        return [message.remark for message in messages.of_notes(subject.url, found)]

    async def attachments(self, place: Place) -> list[Attachment]:
        repo = await self.repo(place.repo_id)
        return files.links(self.settings.url, repo, await self.remarks(place))

    def download(self, place: Place, attachment: Attachment) -> AsyncIterator[bytes]:
        return files.download(self.client, place.repo_id, attachment.url)

    async def checks(self, repo_id: str, commit: str) -> list[Check]:
        return await checks.checks(self.client, await self.repo(repo_id), commit)

    async def check_log(self, repo_id: str, check: Check) -> str:
        return await checks.log(self.client, check.log_id) if check.log_id else ""

    # Writing

    def defuse(self, text: str) -> str:
        return quick_actions.defuse(text)

    async def post(self, place: Place, text: str) -> str:
        path = path_of(place)
        if place.line and place.line.discussion:
            path += f"/discussions/{escaped(place.line.discussion)}"
        response = await self.client.request(
            "POST", f"{path}/notes", json={"body": self.defuse(text)}
        )
        return str(from_answer(response, Row).id)

    async def find_post(self, place: Place, marker: str, bot: Account) -> str | None:
        for note in await every(self.client, f"{path_of(place)}/notes", Note):
            is_own = account(note.author).id == bot.id and not note.system
            if is_own and (note.body or "").rstrip().endswith(marker):
                return str(note.id)
        return None

    async def edit(self, place: Place, post_id: str, text: str) -> None:
        path = f"{path_of(place)}/notes/{int(post_id)}"
        await self.client.request("PUT", path, json={"body": self.defuse(text)})

    async def react(self, place: Place, kind: model.RemarkKind, remark_id: str) -> None:
        path = path_of(place) + ("" if kind == "body" else f"/notes/{int(remark_id)}")
        # GitLab says 404 to a repeat too, and for a verdict that came without text.
        with skip_if_missing():
            await self.client.request("POST", f"{path}/award_emoji", json={"name": "eyes"})

    async def labels(self, repo_id: str) -> list[model.Label]:
        return await every(self.client, f"/projects/{repo_id}/labels", model.Label)

    async def label(self, place: Place, label: model.Label, *, remove: bool = False) -> None:
        change = {"remove_labels" if remove else "add_labels": label.name}
        await self.client.request("PUT", path_of(place), json=change)

    async def upload(self, place: Place, name: str, content: bytes) -> str:
        return await files.upload(self.client, place.repo_id, name, content)

    @property
    def pulls(self) -> GitLabPulls:
        return GitLabPulls(self.client)

    @property
    def reviews(self) -> GitLabReviews:
        return GitLabReviews(self, self.client)

    @property
    def code(self) -> GitLabCode:
        return GitLabCode(self.client)

    # For the proxy

    async def git_login(self, repo: Repo) -> str:
        return f"oauth2:{self.token}"

    async def call(self, repo_id: str, call: ApiCall) -> httpx.Response:
        return await privacy.call(self.client, repo_id, call)

    def author_id(self, item: Any) -> str:
        return str(item["author"]["id"]) if isinstance(item, dict) and item.get("author") else ""

    def pull_number(self, item: Any) -> int:
        return int(item["iid"])
