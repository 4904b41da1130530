"""The questions. None of them leaves anything behind on the forge."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from forgebot.forges.base import Forge
from forgebot.forges.model import Repo


@dataclass(frozen=True)
class Hook:
    url: str
    is_active: bool
    missing_events: list[str]
    path: str
    """In the API."""
    raw: dict[str, Any]


class Checkup(ABC):
    token_advice: ClassVar[str]
    """Which token to make."""
    private_address_advice: ClassVar[str]
    """How to let webhooks go to a private address."""

    def __init__(self, forge: Forge) -> None:
        self.forge, self.client = forge, forge.client

    @abstractmethod
    async def missing_scopes(self) -> list[str] | None:
        """None where the forge does not show a token's rights."""

    @abstractmethod
    async def may_push(self, repo: Repo) -> bool | None: ...

    @abstractmethod
    async def hooks(self, target: str, admin_token: str) -> list[Hook]:
        """Of a repository or an organisation."""

    @abstractmethod
    async def send_test(self, hook: Hook, admin_token: str) -> bool:
        """Have the forge make a delivery that starts nothing. False if it has no way to."""
