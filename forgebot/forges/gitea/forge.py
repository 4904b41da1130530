"""The adapter for Forgejo and Gitea. Its longer operations are in the modules beside it."""

import asyncio
import base64
import copy
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from functools import partial
from typing import Any, Self

import httpx

from forgebot.config.settings import ForgeSettings
from forgebot.forges import model
from forgebot.forges.api_rules import ApiCall
from forgebot.forges.base import GitAccess
from forgebot.forges.gitea import answers, checks, directory, files, hooks, polling, webhooks
from forgebot.forges.gitea.api import NOT_THERE, RepoApi
from forgebot.forges.gitea.code import GiteaCode
from forgebot.forges.gitea.directory import GiteaDirectory
from forgebot.forges.gitea.line_reviews import GiteaReviews
from forgebot.forges.gitea.payloads import Pull, Repository, Text, User, order
from forgebot.forges.gitea.pulls import GiteaPulls
from forgebot.forges.gitea.reviews import whole_reviews, with_resolutions
from forgebot.forges.gitea.rules import RULES
from forgebot.forges.gitea.watcher import GiteaWatcher
from forgebot.forges.glance import Glance
from forgebot.forges.http import ForgeClient, server_time
from forgebot.forges.shapes import from_answer


class GiteaForge(GiteaDirectory):
    """The `Forge` interface on Forgejo and Gitea."""

    # The forge has no limit. This fits the 1 MiB that proxies in front of it often allow.
    max_comment_characters = 100_000
    api_rules = RULES
    issues_name_a_branch = True

    def __init__(self, name: str, settings: ForgeSettings, client: ForgeClient) -> None:
        super().__init__(name, settings, client)
        # An inline comment passes through the bot's one draft review, which two posts would share.
        self._reviewing: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._known: dict[str, model.Repo] | None = None
        self._no_reply = ""

    def for_a_moment(self, repo: model.Repo | None = None) -> Self:
        brief = copy.copy(self)
        brief._known = {repo.id: repo} if repo else {}
        return brief

    async def repo(self, repo_id: str, *, fresh: bool = False) -> model.Repo:
        if self._known is None:
            return await super().repo(repo_id, fresh=fresh)
        if repo_id not in self._known:
            self._known[repo_id] = await super().repo(repo_id, fresh=True)
        return self._known[repo_id]

    def _api(self, repo: model.Repo) -> RepoApi:
        return RepoApi(self.client, repo, partial(self.repo, repo.id, fresh=True))

    async def _open(self, repo_id: str) -> RepoApi:
        """Look up a repository's present name, and return a client for it.

        A remembered name is never used: if a new repository has taken it, no error would tell.
        """
        return self._api(await self.repo(repo_id, fresh=True))

    # Receiving events

    def verify(self, headers: Mapping[str, str], body: bytes) -> model.Webhook:
        return webhooks.verify(self.settings.webhook_secret, headers, body)

    def glance(self, webhook: model.Webhook) -> Glance | None:
        return webhooks.glance(webhook)

    async def read(self, webhook: model.Webhook) -> list[model.Event]:
        return await webhooks.read(webhook, self._open)

    async def clock(self) -> float:
        return server_time(await self.client.request("GET", "/version"))

    async def poll(
        self, repo: model.Repo, cursor: model.Cursor
    ) -> tuple[list[model.Event], model.Cursor]:
        return await polling.poll(self._api(repo), cursor)

    @property
    def watcher(self) -> GiteaWatcher:
        return GiteaWatcher(self)

    async def ensure_hook(self, target: str, url: str, admin_token: str) -> model.HookResult:
        secret = self.settings.webhook_secret
        return await hooks.ensure(self.client, secret, target, url, admin_token)

    # Users, teams and repositories

    async def me(self) -> model.Bot:
        user = from_answer(await self.client.request("GET", "/user"), User)
        if not self._no_reply:
            self._no_reply = f"{{login}}@{await directory.no_reply_domain(self.client, user)}"
        return model.Bot(
            account=user.account, handle=user.login, email=user.email, no_reply=self._no_reply
        )

    async def fetch_repo(self, repo_id: str) -> model.Repo:
        response = await self.client.request("GET", f"/repositories/{int(repo_id)}")
        return from_answer(response, Repository).as_repo()

    # Reading

    async def topic(self, place: model.Place) -> model.Topic:
        api = await self._open(place.repo_id)
        if place.kind == "issue" and (issue := await api.issue(place.number)).pull_request is None:
            return issue.topic(issue.subject(place.repo_id), issue.comments)
        pull = await api.one(f"/pulls/{place.number}", Pull)
        return pull.topic(pull.subject(place.repo_id))

    async def comments(self, subject: model.Subject) -> list[model.Remark]:
        place = subject.place
        api = await self._open(place.repo_id)
        found = [comment.remark("comment") for comment in await api.comments(place.number)]
        reviews = await whole_reviews(api, place.number) if place.kind == "pull" else []
        for review in with_resolutions(reviews):
            found += [review.remark, *(reply.note for reply in review.replies)]
        return sorted(found, key=order)

    async def attachments(self, place: model.Place) -> list[model.Attachment]:
        return await files.attachments(await self._open(place.repo_id), place)

    def download(self, place: model.Place, attachment: model.Attachment) -> AsyncIterator[bytes]:
        return files.download(self.client, self.settings.url, attachment)

    async def checks(self, repo_id: str, commit: str) -> list[model.Check]:
        return await checks.checks(await self._open(repo_id), commit)

    async def check_log(self, repo_id: str, check: model.Check) -> str:
        return await checks.log(await self._open(repo_id), self.settings.url, check)

    # Writing

    async def post(self, place: model.Place, text: str) -> str:
        api = await self._open(place.repo_id)
        if not (place.line and place.line.number):
            return await answers.in_conversation(api, place, text)
        async with self._reviewing[place.repo_id]:
            return await answers.inline(api, self.code, place, text)

    async def find_post(self, place: model.Place, marker: str, bot: model.Account) -> str | None:
        def is_it(text: Text) -> bool:
            return text.author.id == bot.id and (text.body or "").rstrip().endswith(marker)

        api = await self._open(place.repo_id)
        if place.line and place.line.number:
            for review in await whole_reviews(api, place.number):
                if any(map(is_it, review.comments)):
                    return f"review-{review.id}"
        return next((str(c.id) for c in await api.comments(place.number) if is_it(c)), None)

    async def edit(self, place: model.Place, post_id: str, text: str) -> None:
        api = await self._open(place.repo_id)
        await api.request("PATCH", f"/issues/comments/{post_id}", json={"body": text})

    async def react(self, place: model.Place, kind: model.RemarkKind, remark_id: str) -> None:
        if kind == "body" or remark_id:
            path = f"/issues/{place.number}" if kind == "body" else f"/issues/comments/{remark_id}"
            # No other repository has this comment, so a name that has been taken gives a 404.
            known = kind != "body" and self._repos.get(place.repo_id)
            api = self._api(known[1]) if known else await self._open(place.repo_id)
            await api.request("POST", f"{path}/reactions", json={"content": "eyes"})

    async def labels(self, repo_id: str) -> list[model.Label]:
        return await directory.labels(await self._open(repo_id))

    async def label(self, place: model.Place, label: model.Label, *, remove: bool = False) -> None:
        api, path = await self._open(place.repo_id), f"/issues/{place.number}/labels"
        if remove:
            await api.request("DELETE", f"{path}/{label.id}")
        else:
            await api.request("POST", path, json={"labels": [label.id]})

    async def upload(self, place: model.Place, name: str, content: bytes) -> str:
        return await files.upload(await self._open(place.repo_id), place, name, content)

    @property
    def pulls(self) -> GiteaPulls:
        return GiteaPulls(self._open)

    @property
    def reviews(self) -> GiteaReviews:
        return GiteaReviews(self, self._open, self._reviewing)

    @property
    def code(self) -> GiteaCode:
        return GiteaCode(self._open)

    # For the proxy

    async def git_access(self, repo: model.Repo) -> GitAccess:
        assert self.settings.token, "the settings require one"
        name = (await self.repo_for_git(repo, fresh=True)).name
        basic = base64.b64encode(f"forgebot:{self.settings.token.value}".encode()).decode()
        return GitAccess(f"{self.settings.url}/{name}.git", f"Basic {basic}")

    async def call(self, repo_id: str, call: ApiCall) -> httpx.Response:
        api = await self._open(repo_id)
        while True:
            path = api.path(call.path)
            response = await self.client.send(
                call.rule.method, path, params=call.query, json=call.body, stream=True
            )
            try:
                if response.status_code not in NOT_THERE or not await api.follow():
                    return response
            except BaseException:
                await response.aclose()
                raise
            await response.aclose()

    def author_id(self, item: Any) -> str:
        """Return the author's id, or "" for imported text and an inline comment's empty answer."""
        is_known = isinstance(item, dict) and item.get("user") and not item.get("original_author")
        return super().author_id(item) if is_known else ""
