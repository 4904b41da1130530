"""What the adapters for GitHub and GitLab do alike."""

import base64
from abc import abstractmethod

from msgspec.structs import replace

from forgebot.errors import ConfigError
from forgebot.forges.base import Forge, GitAccess
from forgebot.forges.linked import skip_if_missing
from forgebot.forges.model import Cursor, Event, Repo, Subject


class LinkedForge(Forge):
    """The base for GitHub and GitLab. Override `branch_path`, `git_login` and `scan`."""

    @abstractmethod
    def branch_path(self, repo_id: str, branch: str) -> str:
        """Return the API path at which a branch can be looked up."""

    @abstractmethod
    async def git_login(self, repo: Repo) -> str:
        """Return the `user:password` with which git signs in to the repository."""

    @abstractmethod
    async def scan(self, repo: Repo, cursor: Cursor) -> tuple[list[Event], Cursor]:
        """Find the events since the cursor, for `poll`."""

    async def poll(self, repo: Repo, cursor: Cursor) -> tuple[list[Event], Cursor]:
        """Scan a repository, and give its events the repository's present name and owner.

        Listings go by id, and so do not show a rename or a transfer.
        """
        events, cursor = await self.scan(repo, cursor)
        repo = await self.repo(repo.id, fresh=True) if events else repo
        return [replace(event, repo=repo) for event in events], cursor

    def hook_secret(self) -> str:
        if self.settings.webhook_secret is None:
            raise ConfigError("a webhook needs this forge's webhook_secret, which is not set")
        return self.settings.webhook_secret.value

    async def without_lost_branch(self, pull: Subject) -> Subject:
        """Clear a closed pull request's branch if it was deleted. The forge still names it."""
        head = pull.head
        if pull.is_open or not (head and head.repo_id and head.branch):
            return pull
        with skip_if_missing():
            await self.client.request("GET", self.branch_path(head.repo_id, head.branch))
            return pull
        return replace(pull, head=replace(head, branch=None))

    async def git_access(self, repo: Repo) -> GitAccess:
        """Look up the repository's present name for git. That also detects a dead token."""
        repo = await self.repo_for_git(repo, fresh=True)
        login = base64.b64encode((await self.git_login(repo)).encode()).decode()
        return GitAccess(f"{self.settings.url}/{repo.name}.git", f"Basic {login}")
