"""The one interface behind which every forge stands."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import httpx

from forgebot.config.settings import ForgeSettings
from forgebot.forges.api_rules import ApiCall, ApiRules
from forgebot.forges.code import Code
from forgebot.forges.http import ForgeClient
from forgebot.forges.model import (
    Account,
    Attachment,
    Bot,
    Check,
    Cursor,
    Event,
    Label,
    Place,
    Remark,
    RemarkKind,
    Repo,
    Subject,
    Webhook,
)
from forgebot.forges.watcher import Watcher

NAME_TRUSTED_SECONDS = 30


@dataclass(frozen=True)
class GitAccess:
    url: str
    """Ends in `.git`."""
    authorization: str = field(repr=False)


class Forge(ABC):
    """Methods raise `ForgeError`, or `ForgeUnavailable` when a later try may work.

    Repositories are named by id, since a name can pass to someone else. No method makes a write
    twice unless that is harmless: the caller looks for the first one and retries.
    """

    max_comment_characters: ClassVar[int]
    api_rules: ClassVar[ApiRules]

    def __init__(self, name: str, settings: ForgeSettings, client: ForgeClient) -> None:
        self.name = name
        self.settings = settings
        self.client = client
        self._repos: dict[str, tuple[float, Repo]] = {}

    async def close(self) -> None:
        await self.client.close()

    # Hearing

    @abstractmethod
    def verify(self, headers: Mapping[str, str], body: bytes) -> Webhook:
        """Raise `BadSignature`, else `MalformedDelivery`, or return what to store. No I/O.

        Header names are in lower case.
        """

    @abstractmethod
    async def read(self, webhook: Webhook) -> list[Event]:
        """Unknown events give nothing. A known one of the wrong shape is `MalformedDelivery`."""

    @abstractmethod
    async def clock(self) -> float: ...

    @abstractmethod
    async def poll(self, repo: Repo, cursor: Cursor) -> tuple[list[Event], Cursor]:
        """Everything since the cursor, oldest first. Repeats are harmless; gaps are not."""

    @property
    @abstractmethod
    def watcher(self) -> Watcher[Any]:
        """Finds `Happened` events, which `read` and `poll` leave out since they cost requests."""

    @abstractmethod
    async def ensure_hook(
        self, target: str, url: str, admin_token: str
    ) -> Literal["created", "repaired"]:
        """Make the repository or organisation deliver the right events to `url`, signed."""

    # Who and where

    @abstractmethod
    async def me(self) -> Bot:
        """Asked of the forge each time."""

    @abstractmethod
    async def user(self, login: str) -> Account | None:
        """Whoever has this name now."""

    @abstractmethod
    async def team(self, name: str) -> str | None:
        """The id of the team that is now called `org/team`."""

    @abstractmethod
    async def is_member(self, team_id: str, account: Account) -> bool: ...

    @abstractmethod
    async def repos(self) -> list[Repo]:
        """The repositories that the bot belongs to, and any more that `allowed_repos` may mean."""

    @abstractmethod
    async def find_repo(self, name: str) -> Repo | None:
        """Whichever has this name now."""

    @abstractmethod
    async def fetch_repo(self, repo_id: str) -> Repo: ...

    async def repo(self, repo_id: str, *, fresh: bool = False) -> Repo:
        fetched_at, repo = self._repos.get(repo_id, (0, None))
        if fresh or repo is None or time.monotonic() - fetched_at > NAME_TRUSTED_SECONDS:
            repo = await self.fetch_repo(repo_id)
            self._repos[repo_id] = time.monotonic(), repo
        return repo

    # Reading

    @abstractmethod
    async def subject(self, place: Place) -> Subject: ...

    @abstractmethod
    async def remarks(self, place: Place) -> list[Remark]:
        """The body, then every comment, review and inline reply, oldest first."""

    @abstractmethod
    async def attachments(self, place: Place) -> list[Attachment]:
        """Only files that this forge holds for this subject."""

    @abstractmethod
    def download(self, place: Place, attachment: Attachment) -> AsyncIterator[bytes]:
        """The token goes to this forge alone, whatever the URL or a redirect says."""

    @abstractmethod
    async def checks(self, repo_id: str, commit: str) -> list[Check]:
        """The latest result of each."""

    @abstractmethod
    async def check_log(self, repo_id: str, check: Check) -> str:
        """Its end, if it is long."""

    @abstractmethod
    async def labels(self, repo_id: str) -> list[Label]:
        """Those that its issues can be given."""

    # Writing

    def defuse(self, text: str) -> str:
        """Keep the forge from acting on text. `post`, `edit` and `open_pull` apply it."""
        return text

    @abstractmethod
    async def post(self, place: Place, text: str) -> str:
        """Return an id for `edit`. With `place.line`, answer in that discussion."""

    @abstractmethod
    async def find_post(self, place: Place, marker: str, bot: Account) -> str | None:
        """What `post` returned, or would have, for the bot's text that ends with `marker`."""

    @abstractmethod
    async def edit(self, place: Place, post_id: str, text: str) -> None:
        """Only for conversation comments."""

    @abstractmethod
    async def react(self, place: Place, kind: RemarkKind, remark_id: str) -> None:
        """Add `eyes`, if the forge can for that kind of remark."""

    @abstractmethod
    async def label(self, place: Place, label: Label, *, remove: bool = False) -> None: ...

    @abstractmethod
    async def upload(self, place: Place, name: str, content: bytes) -> str:
        """Return Markdown that shows the file. Raise `Refusal` if the forge's API cannot."""

    @abstractmethod
    async def open_pull(self, repo_id: str, head: str, base: str, title: str, text: str) -> Subject:
        """Return the open one, if these branches already have one."""

    # Code

    @property
    @abstractmethod
    def code(self) -> Code: ...

    async def file(self, repo_id: str, path: str, ref: str) -> bytes | None:
        """None if there is no such file or ref. More than 1 MiB is an error."""
        return await self.code.file(repo_id, path, ref)

    # For the proxy

    @abstractmethod
    async def git_access(self, repo: Repo) -> GitAccess:
        """Valid from now for at least some minutes."""

    @abstractmethod
    async def call(self, repo_id: str, call: ApiCall) -> httpx.Response:
        """Pass on a vetted call, and return the answer, whatever its status, as an open stream."""

    def author_id(self, item: Any) -> str:
        """Who wrote an issue, pull request or comment in the API's JSON."""
        return str(item["user"]["id"])

    def pull_number(self, item: Any) -> int:
        return int(item["number"])

    def secrets(self) -> Sequence[str]:
        """Credentials that must never show in an answer to the agent."""
        held = (self.settings.token, self.settings.webhook_secret, self.settings.app_key)
        return [secret.value for secret in held if secret]
