"""One adapter per kind of forge. Nothing outside this package knows which it talks to."""

from importlib import import_module
from typing import TYPE_CHECKING

from forgebot.config.forge_kinds import FORGE_KINDS
from forgebot.config.settings import ForgeSettings
from forgebot.forges.base import Forge

if TYPE_CHECKING:
    from forgebot.forges.sign_in import SignIn


def connect(name: str, settings: ForgeSettings) -> Forge:
    """Build the adapter for one configured forge, without making a request."""
    adapter = import_module(f"{__name__}.{FORGE_KINDS[settings.kind].adapter}")
    forge: Forge = adapter.connect(name, settings)
    return forge


def open_sign_in(forge: Forge) -> "SignIn":
    """Build the helper that signs one person in with a forge, and asks about their rights."""
    module = import_module(f"{__name__}.{FORGE_KINDS[forge.settings.kind].adapter}.sign_in")
    helper: SignIn = module.SignIn(forge)
    return helper
