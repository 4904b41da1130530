"""The interface that every forge adapter implements."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import httpx

from forgebot.config.settings import ForgeSettings
from forgebot.errors import ForgeUnavailable
from forgebot.forges import model
from forgebot.forges.api_rules import ApiCall, ApiRules
from forgebot.forges.code import Code
from forgebot.forges.glance import Glance
from forgebot.forges.http import ForgeClient
from forgebot.forges.pulls import Pulls
from forgebot.forges.reviews import Reviews
from forgebot.forges.watcher import Watcher

NAME_TRUSTED_SECONDS = 30


@dataclass(frozen=True)
class GitAccess:
    """Where the git proxy reaches a repository, and the header that signs it in as the bot."""

    url: str
    """The clone URL, which ends in `.git`."""
    authorization: str = field(repr=False)
    """Empty for a fetch that is made as nobody."""


class Forge(ABC):
    """To support a new forge, subclass this and override every abstract method, and set
    `max_comment_characters` and `api_rules`.

    Four of those return helpers that you also write: a `Watcher` for labels, assignments and
    failed checks, a `Code` for files and merges, a `Pulls` for writing pull requests, and a
    `Reviews` for commenting on their lines.

    Override `defuse` if the forge runs commands that it finds in text, `author_id` and
    `pull_number` if its JSON differs from GitHub's, and `secrets` if it issues tokens of its own.
    Give the package a `connect` function, a row in `config/forge_kinds.py` and a `Checkup`. The
    tests in `tests/forges/suite` are the contract.

    Methods raise `ForgeError`, or `ForgeUnavailable` when a later try may work. Repositories are
    named by id, since a name can pass to someone else. No method makes a write twice unless that is
    harmless: the caller looks for the first one and retries.
    """

    max_comment_characters: ClassVar[int]
    api_rules: ClassVar[ApiRules]
    issues_name_a_branch: ClassVar[bool] = False
    """Whether the adapter sets `Subject.issue_branch`."""
    owners_nest: ClassVar[bool] = False
    """Whether a repository's name may have more parts than `owner/name`."""

    def __init__(self, name: str, settings: ForgeSettings, client: ForgeClient) -> None:
        self.name = name
        self.settings = settings
        self.client = client
        self._repos: dict[str, tuple[float, model.Repo]] = {}

    async def close(self) -> None:
        await self.client.close()

    # Receiving events

    @abstractmethod
    def verify(self, headers: Mapping[str, str], body: bytes) -> model.Webhook:
        """Check a webhook's signature and return what to store, without any I/O.

        Raises `BadSignature`, or else `MalformedWebhook`. Header names are in lower case.
        """

    def glance(self, webhook: model.Webhook) -> Glance | None:
        """Say where a webhook comes from and what was said, without any I/O and on any thread.

        Without this, all of a forge's webhooks are read in full, one after the other.
        """
        return None

    @abstractmethod
    async def read(self, webhook: model.Webhook) -> list[model.Event]:
        """Turn a stored webhook into events.

        An unknown type gives none. A known type of the wrong shape raises `MalformedWebhook`.
        """

    @abstractmethod
    async def clock(self) -> float:
        """Return the forge's own time, which may differ from this machine's."""

    @abstractmethod
    async def poll(
        self, repo: model.Repo, cursor: model.Cursor
    ) -> tuple[list[model.Event], model.Cursor]:
        """Return a repository's events since the cursor, oldest first, and the next cursor.

        Repeats are harmless; gaps are not.
        """

    @property
    @abstractmethod
    def watcher(self) -> Watcher:
        """The finder of `RepoEvent`s, which `read` and `poll` leave out to save requests."""

    @abstractmethod
    async def ensure_hook(self, target: str, url: str, admin_token: str) -> model.HookResult:
        """Create or repair the signed webhook from a repository or organisation to `url`."""

    # Users, teams and repositories

    @abstractmethod
    async def me(self) -> model.Bot:
        """Ask the forge which account the bot's credential belongs to. This is never cached."""

    @abstractmethod
    async def user(self, login: str) -> model.Account | None:
        """Find the account that has this login now, if any."""

    @abstractmethod
    async def team(self, name: str) -> str | None:
        """Find the id of the team that is now called `org/team`, if any."""

    @abstractmethod
    async def is_member(self, team_id: str, account: model.Account) -> bool: ...

    @abstractmethod
    async def repos(self) -> list[model.Repo]:
        """List the bot's repositories, and others that `allowed_repos` may mean."""

    @abstractmethod
    async def find_repo(self, name: str) -> model.Repo | None:
        """Find the repository that has this name now, if any."""

    @abstractmethod
    async def fetch_repo(self, repo_id: str) -> model.Repo:
        """Read a repository by its id, bypassing the cache."""

    async def repo(self, repo_id: str, *, fresh: bool = False) -> model.Repo:
        """Return a repository by its id, from a short-lived cache unless `fresh` is set."""
        fetched_at, repo = self._repos.get(repo_id, (0, None))
        if fresh or repo is None or time.monotonic() - fetched_at > NAME_TRUSTED_SECONDS:
            repo = await self.fetch_repo(repo_id)
            self._repos[repo_id] = time.monotonic(), repo
        return repo

    async def repo_for_git(self, known: model.Repo, *, fresh: bool = False) -> model.Repo:
        """Look a repository up again. During a rate limit, return what was last seen of it.

        The API's limit does not hold for git, and a push may be hours of work.
        """
        try:
            return await self.repo(known.id, fresh=fresh)
        except ForgeUnavailable as error:
            if not error.retry_after:
                raise
        return self._repos.get(known.id, (0, known))[1]

    # Reading

    def for_a_moment(self, repo: model.Repo | None = None) -> Self:
        """Return an adapter for a few reads right now, which looks a repository up at most once.

        `repo` is one that the caller has just looked up.
        """
        return self

    @abstractmethod
    async def topic(self, place: model.Place) -> model.Topic:
        """Read an issue or pull request with its text."""

    async def subject(self, place: model.Place) -> model.Subject:
        """Read the title, author and state of an issue or pull request."""
        return (await self.topic(place)).subject

    @abstractmethod
    async def comments(self, subject: model.Subject) -> list[model.Remark]:
        """Read every comment, review and inline reply of a thread, oldest first."""

    async def remarks(self, place: model.Place) -> list[model.Remark]:
        """Read a thread's body, then its comments."""
        topic = await self.topic(place)
        return [topic.body, *await self.comments(topic.subject)]

    @abstractmethod
    async def attachments(self, place: model.Place) -> list[model.Attachment]:
        """List the files that this forge itself holds for an issue or pull request."""

    @abstractmethod
    def download(self, place: model.Place, attachment: model.Attachment) -> AsyncIterator[bytes]:
        """Stream an attachment. The token goes to this forge alone, whatever a redirect says."""

    @abstractmethod
    async def checks(self, repo_id: str, commit: str) -> list[model.Check]:
        """List the latest result of each CI check on a commit."""

    @abstractmethod
    async def check_log(self, repo_id: str, check: model.Check) -> str:
        """Read a check's log, or the end of a long one."""

    @abstractmethod
    async def labels(self, repo_id: str) -> list[model.Label]:
        """List the labels that the repository's issues can be given."""

    # Writing

    def defuse(self, text: str) -> str:
        """Rewrite text so that the forge runs no command in it.

        `post`, `edit` and `pulls` apply this themselves.
        """
        return text

    @abstractmethod
    async def post(self, place: model.Place, text: str) -> str:
        """Post a comment and return its id. If `place.line` is set, reply in that discussion."""

    @abstractmethod
    async def find_post(self, place: model.Place, marker: str, bot: model.Account) -> str | None:
        """Find the id of the bot's comment that ends with `marker`, as `post` would return it."""

    @abstractmethod
    async def edit(self, place: model.Place, post_id: str, text: str) -> None:
        """Replace the text of a comment in the conversation. Inline comments cannot be edited."""

    @abstractmethod
    async def react(self, place: model.Place, kind: model.RemarkKind, remark_id: str) -> None:
        """Add the eyes reaction, if the forge has reactions for that kind of remark."""

    @abstractmethod
    async def label(self, place: model.Place, label: model.Label, *, remove: bool = False) -> None:
        """Add a label to an issue or pull request, or remove it."""

    @abstractmethod
    async def upload(self, place: model.Place, name: str, content: bytes) -> str:
        """Attach a file and return Markdown that shows it. Raise `Refusal` if the API cannot."""

    @property
    @abstractmethod
    def pulls(self) -> Pulls:
        """The helper that opens and edits pull requests, and asks for reviews."""

    @property
    @abstractmethod
    def reviews(self) -> Reviews:
        """The helper that posts reviews with comments on lines, and follows their discussions."""

    async def open_pull(
        self, repo_id: str, head: str, base: str, title: str, text: str
    ) -> model.Subject:
        """Open a pull request, or return the open one that these branches already have."""
        return (await self.pulls.open(repo_id, head, base, title, text))[0].subject

    # Code

    @property
    @abstractmethod
    def code(self) -> Code:
        """The helper that reads and writes the repository's files, statuses and merges."""

    async def file(self, repo_id: str, path: str, ref: str) -> bytes | None:
        """Read one file at a ref, or return None if either is missing. Over 1 MiB is an error."""
        return await self.code.file(repo_id, path, ref)

    # For the proxy

    @abstractmethod
    async def git_access(self, repo: model.Repo) -> GitAccess:
        """Return a clone URL and a credential that lasts at least some minutes."""

    @abstractmethod
    async def call(self, repo_id: str, call: ApiCall) -> httpx.Response:
        """Send an agent's checked API call, and return the answer, of any status, as an open
        stream.
        """

    def author_id(self, item: Any) -> str:
        """Return the id of the author of an issue, pull request or comment in the API's JSON."""
        return str(item["user"]["id"])

    def pull_number(self, item: Any) -> int:
        """Return the number of a pull request in the API's JSON."""
        return int(item["number"])

    def secrets(self) -> Sequence[str]:
        """List the credentials that must never show in an answer to the agent."""
        held = (self.settings.token, self.settings.webhook_secret, self.settings.app_key)
        return [secret.value for secret in held if secret]
