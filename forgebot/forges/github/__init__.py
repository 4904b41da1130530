"""github.com, GitHub Enterprise Cloud with data residency, and GitHub Enterprise Server."""

from forgebot.config.settings import ForgeSettings
from forgebot.forges.base import Forge
from forgebot.forges.github.app import AppClient
from forgebot.forges.github.client import TokenClient, default_api_url
from forgebot.forges.github.forge import GitHubForge


def connect(name: str, settings: ForgeSettings) -> Forge:
    api_url = settings.api_url or default_api_url(settings.url)
    if settings.app_id and settings.app_key:
        return GitHubForge(name, settings, AppClient(api_url, settings.app_id, settings.app_key))
    assert settings.token, "the settings require one"
    return GitHubForge(name, settings, TokenClient(api_url, settings.token))
