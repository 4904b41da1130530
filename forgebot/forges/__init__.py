"""One adapter per kind of forge. Nothing outside this package knows which it talks to."""

from importlib import import_module

from forgebot.config.settings import ForgeSettings
from forgebot.forges.base import Forge

_PACKAGES = {"forgejo": "gitea", "gitea": "gitea", "github": "github", "gitlab": "gitlab"}


def connect(name: str, settings: ForgeSettings) -> Forge:
    """Makes no request yet."""
    adapter = import_module(f"{__name__}.{_PACKAGES[settings.kind]}")
    forge: Forge = adapter.connect(name, settings)
    return forge
