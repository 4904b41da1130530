"""The interface through which `init` and `doctor` examine a forge, leaving nothing behind on it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import httpx

from forgebot.errors import ForgeError, ForgeUnavailable
from forgebot.forges.base import Forge
from forgebot.forges.http import describe, unreachable
from forgebot.forges.model import Bot, Repo

Right = Literal["push", "issues", "pulls", "checks", "statuses", "merge", "workflows"]
"""Something that the bot does in a repository."""


@dataclass(frozen=True)
class Hook:
    """A webhook as it is configured on the forge."""

    url: str
    is_active: bool
    missing_events: list[str]
    path: str
    """The hook's path in the API."""
    raw: dict[str, Any]
    unheard: Sequence[str] = ()
    """What people may do besides writing that it does not report. It works without these."""


class Checkup(ABC):
    """Examines one forge's token and webhooks. Override every abstract method, and set both
    pieces of advice.
    """

    token_advice: ClassVar[str]
    """Tells an operator which token to make."""
    private_address_advice: ClassVar[str]
    """Tells an operator how to let webhooks go to a private address."""

    def __init__(self, forge: Forge) -> None:
        self.forge, self.client = forge, forge.client

    @abstractmethod
    async def missing_scopes(self) -> list[str] | None:
        """List the scopes that the token lacks, or return None if the forge does not show them."""

    @abstractmethod
    async def may_push(self, repo: Repo) -> bool | None:
        """Say whether the bot may push to a repository, or return None if the forge does not show
        it.
        """

    async def expires_at(self) -> float | None:
        """Return the time at which the token expires, if it does."""
        return None

    async def is_read_only(self, repo: Repo) -> bool:
        """Say whether nobody may write to a repository, as when it is archived."""
        return False

    async def missing_rights(self, repo: Repo) -> list[Right]:
        """List what the bot cannot do in a repository. If it cannot push, list only that."""
        if await self.may_push(repo) is False or not await self._is_offered_a_push(repo):
            return ["push"]
        return await self.other_missing_rights(repo)

    async def other_missing_rights(self, repo: Repo) -> list[Right]:
        """List what the bot cannot do in a repository that it may push to."""
        return []

    async def _is_offered_a_push(self, repo: Repo) -> bool:
        """Begin a push, and stop at its list of refs. This tries the token, not just the role."""
        access = await self.forge.git_access(repo)
        url = f"{access.url}/info/refs?service=git-receive-pack"
        headers = {"Authorization": access.authorization, "Accept": "*/*"}
        request = self.client.http.build_request("GET", url, headers=headers)
        try:
            response = await self.client.http.send(request, stream=True)
        except httpx.HTTPError as error:
            raise unreachable(request, error) from None
        await response.aclose()
        if not response.is_success and response.status_code not in (401, 403, 404):
            raise ForgeUnavailable(f"{describe(request)}: {response.status_code}")
        return response.is_success

    async def is_refused(self, method: str, path: str, **options: Any) -> bool:
        """Send a request that changes nothing, and say whether a right was missing for it."""
        try:
            await self.client.request(method, path, **options)
        except ForgeUnavailable:
            raise
        except ForgeError as error:
            return error.status in (403, 404)
        return False

    def credential_advice(self) -> str:
        """Tell an operator what the configured kind of credential needs."""
        return self.token_advice

    def rights_advice(self) -> str:
        """Tell an operator how to grant what `other_missing_rights` lists."""
        return "Switch that on in the repository's settings, and let the bot's team use it."

    def access_advice(self, bot: Bot) -> str:
        """Tell an operator how to let the bot into a repository."""
        return f"Give {bot.account.login} write access on the forge, or correct allowed_repos."

    async def own_hook(self) -> Hook | None:
        """Return the webhook that belongs to the bot itself, as a GitHub App's does."""
        return None

    @abstractmethod
    async def hooks(self, target: str, admin_token: str) -> list[Hook]:
        """List the webhooks of a repository or an organisation."""

    @abstractmethod
    async def send_test(self, hook: Hook, admin_token: str) -> bool:
        """Have the forge send a webhook that starts nothing. Return False if it has no way to."""
