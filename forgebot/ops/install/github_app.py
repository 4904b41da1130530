"""Helps an operator to register a GitHub App, and signs its webhook."""

import asyncio
import json
from collections.abc import Callable
from pathlib import Path

from forgebot import forges
from forgebot.config.load import load
from forgebot.config.settings import Settings
from forgebot.errors import ForgebotError
from forgebot.forges.github import hooks
from forgebot.forges.github.manifest import manifest, registration_link
from forgebot.masking import mask
from forgebot.ops.install.steps import Step


def webhook_url(public_url: str, forge: str) -> str:
    return f"{public_url.rstrip('/')}/webhooks/{forge.lower()}"


def instructions(forge_url: str, forge: str, org: str | None, public_url: str | None) -> str:
    """Tell how to register the App, with its manifest and a link that fills it in."""
    hook = webhook_url(public_url, forge) if public_url else None
    described = manifest(f"{org}-forgebot" if org else "forgebot", public_url or forge_url, hook)
    owner = f"the organisation {org}" if org else "you (--org names an organisation instead)"
    polling = "" if hook else "\nWithout --public-url it has no webhook, and the gateway polls.\n"
    return f"""\
This is the manifest of the App, which will belong to {owner}:

{json.dumps(described, indent=2)}
{polling}
1. Open this link, which fills that in. Choose a name, by which people will mention the bot, and
   create the App:
   {registration_link(forge_url, org, described)}
2. On the App's page, note its App ID, generate a private key, and copy that file to this machine.
3. Under "Install App", install it on the repositories.
"""


def signing_steps(config: Path, settings: Settings, say: Callable[[str], None]) -> list[Step]:
    """Make a step for each App that gives its webhook the secret, which no link can carry."""

    async def sign(name: str, url: str) -> None:
        table = load(config).forges[name]
        assert table.webhook_secret
        forge = forges.connect(name, table)
        try:
            await hooks.sign_own(forge.client, table.webhook_secret.value, url)
        except ForgebotError as error:
            raise ForgebotError(mask(str(error), forge.secrets())) from None
        finally:
            await forge.close()

    def step(name: str, url: str) -> Step:
        def act() -> None:
            try:
                asyncio.run(sign(name, url))
            except ForgebotError as error:
                say(
                    f"  That was not done: {error}. In the App's settings, activate the webhook "
                    f"with the address {url} and run init again, or enter the secret there."
                )

        return Step(f"give the App's webhook the webhook_secret of {name}", act)

    public_url = settings.server.public_url
    return [
        step(name, webhook_url(public_url, name))
        for name, table in settings.forges.items()
        if public_url and table.app_id and table.webhook_secret
    ]
