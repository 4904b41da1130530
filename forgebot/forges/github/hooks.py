"""Setting up a webhook, with an admin's token."""

from msgspec import Struct

from forgebot.errors import ConfigError
from forgebot.forges.github.watcher import CHECK_EVENTS
from forgebot.forges.github.webhooks import ACTIONS
from forgebot.forges.http import ForgeClient
from forgebot.forges.linked import bearer, escaped, every, one
from forgebot.forges.model import HookResult


class _Config(Struct):
    """The address that a webhook is sent to."""

    url: str = ""


class ListedHook(Struct):
    """A webhook as the API lists it."""

    id: int
    config: _Config
    active: bool = False
    events: list[str] = []


def hooks_path(target: str) -> str:
    """Return the API path of the webhooks of a repository or an organisation."""
    if target.count("/") > 1:
        raise ConfigError(f'expected "owner/name" or an organisation, not {target!r}')
    return f"/{'repos' if '/' in target else 'orgs'}/{escaped(target, slashes=True)}/hooks"


async def ensure(
    client: ForgeClient, secret: str, target: str, url: str, admin_token: str
) -> HookResult:
    path, admin = hooks_path(target), bearer(admin_token)
    config = {"url": url, "content_type": "json", "secret": secret, "insecure_ssl": "0"}
    wanted = {"active": True, "events": [*ACTIONS, *CHECK_EVENTS], "config": config}
    for hook in await every(client, path, ListedHook, credential=admin):
        if hook.config.url == url:
            await client.request("PATCH", f"{path}/{hook.id}", json=wanted, credential=admin)
            return "repaired"
    await client.request("POST", path, json={"name": "web", **wanted}, credential=admin)
    return "created"


async def sign_own(client: ForgeClient, secret: str, url: str) -> None:
    """Give an App's webhook the secret. One that goes elsewhere is another program's, and stays."""
    path = "/app/hook/config"
    if (await one(client, path, _Config)).url.rstrip("/") != url:
        raise ConfigError("it has another address")
    await client.request("PATCH", path, json={"secret": secret, "content_type": "json"})
