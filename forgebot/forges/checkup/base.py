"""The interface through which `init` and `doctor` examine a forge, leaving nothing behind on it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from forgebot.forges.base import Forge
from forgebot.forges.model import Repo


@dataclass(frozen=True)
class Hook:
    """A webhook as it is configured on the forge."""

    url: str
    is_active: bool
    missing_events: list[str]
    path: str
    """The hook's path in the API."""
    raw: dict[str, Any]


class Checkup(ABC):
    """Examines one forge's token and webhooks. Override every method, and set both pieces of
    advice.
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

    @abstractmethod
    async def hooks(self, target: str, admin_token: str) -> list[Hook]:
        """List the webhooks of a repository or an organisation."""

    @abstractmethod
    async def send_test(self, hook: Hook, admin_token: str) -> bool:
        """Have the forge send a webhook that starts nothing. Return False if it has no way to."""
