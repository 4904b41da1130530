"""What the adapters for GitHub and GitLab do alike."""

import base64
from abc import abstractmethod

from msgspec.structs import replace

from forgebot.errors import ConfigError, ForgeUnavailable
from forgebot.forges.base import Forge, GitAccess
from forgebot.forges.linked import if_there
from forgebot.forges.model import Cursor, Event, Repo, Subject


class LinkedForge(Forge):
    @abstractmethod
    def branch_path(self, repo_id: str, branch: str) -> str: ...

    @abstractmethod
    async def git_login(self, repo: Repo) -> str:
        """`user:password`."""

    @abstractmethod
    async def scan(self, repo: Repo, cursor: Cursor) -> tuple[list[Event], Cursor]: ...

    async def poll(self, repo: Repo, cursor: Cursor) -> tuple[list[Event], Cursor]:
        """Listings go by id, and so do not show that the repository has a new name or owner."""
        events, cursor = await self.scan(repo, cursor)
        repo = await self.repo(repo.id, fresh=True) if events else repo
        return [replace(event, repo=repo) for event in events], cursor

    def hook_secret(self) -> str:
        if self.settings.webhook_secret is None:
            raise ConfigError("a webhook needs this forge's webhook_secret, which is not set")
        return self.settings.webhook_secret.value

    async def without_lost_branch(self, pull: Subject) -> Subject:
        """Deleting its branch closes a pull request, which goes on naming that branch."""
        head = pull.head
        if pull.is_open or not (head and head.repo_id and head.branch):
            return pull
        with if_there():
            await self.client.request("GET", self.branch_path(head.repo_id, head.branch))
            return pull
        return replace(pull, head=replace(head, branch=None))

    async def git_access(self, repo: Repo) -> GitAccess:
        """Git goes by name, so the name is asked for. That also finds out a dead token."""
        try:
            repo = await self.repo(repo.id, fresh=True)
        except ForgeUnavailable as error:
            # The API's rate limit does not hold for git, and a push may be hours of work.
            if not error.retry_after:
                raise
        login = base64.b64encode((await self.git_login(repo)).encode()).decode()
        return GitAccess(f"{self.settings.url}/{repo.name}.git", f"Basic {login}")
