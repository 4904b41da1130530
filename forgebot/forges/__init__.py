"""One adapter per kind of forge. Nothing outside this package knows which it talks to."""

from importlib import import_module

from forgebot.config.forge_kinds import FORGE_KINDS
from forgebot.config.settings import ForgeSettings
from forgebot.forges.base import Forge


def connect(name: str, settings: ForgeSettings) -> Forge:
    """Build the adapter for one configured forge, without making a request."""
    adapter = import_module(f"{__name__}.{FORGE_KINDS[settings.kind].adapter}")
    forge: Forge = adapter.connect(name, settings)
    return forge
