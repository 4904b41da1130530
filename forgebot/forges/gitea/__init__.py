"""Gitea and Forgejo, whose APIs and webhooks agree in everything that is used here."""

from forgebot.config.settings import ForgeSettings
from forgebot.forges.base import Forge
from forgebot.forges.gitea.api import credential
from forgebot.forges.gitea.forge import GiteaForge
from forgebot.forges.http import ForgeClient


def connect(name: str, settings: ForgeSettings) -> Forge:
    async def authorize() -> dict[str, str]:
        assert settings.token, "the settings require one"
        return credential(settings.token.value)

    client = ForgeClient(settings.api_url or f"{settings.url}/api/v1", authorize)
    return GiteaForge(name, settings, client)
