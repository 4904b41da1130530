"""GitLab.com and self-managed GitLab."""

from forgebot.config.settings import ForgeSettings
from forgebot.forges.base import Forge
from forgebot.forges.gitlab.forge import GitLabForge
from forgebot.forges.http import ForgeClient
from forgebot.forges.linked import bearer


def connect(name: str, settings: ForgeSettings) -> Forge:
    async def authorize() -> dict[str, str]:
        return bearer(forge.token)

    forge = GitLabForge(
        name, settings, ForgeClient(settings.api_url or f"{settings.url}/api/v4", authorize)
    )
    return forge
