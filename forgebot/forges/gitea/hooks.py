"""Setting up a webhook, with an admin's token."""

from functools import partial

from forgebot.config.values import Secret
from forgebot.errors import ConfigError
from forgebot.forges.gitea.api import credential, is_name, pages
from forgebot.forges.http import ForgeClient
from forgebot.forges.model import HookResult
from forgebot.forges.shapes import Row

# `issue_comment` alone would miss comments on pull requests. They are under `pull_request`.
# Of the last two, Gitea knows only the first and Forgejo only the second. Each drops the other.
EVENTS = ("issues", "issue_comment", "pull_request", "status", "action_run_failure")


class _Hook(Row, kw_only=True):
    """A webhook as the API lists it."""

    config: dict[str, str]


def hooks_path(target: str) -> str:
    """Return the API path of the webhooks of a repository or an organisation."""
    if not (is_name(target) or is_name(target, parts=2)):
        raise ConfigError(f'expected "owner/name" or an organisation, not {target!r}')
    return f"/{'repos' if '/' in target else 'orgs'}/{target}/hooks"


async def ensure(
    client: ForgeClient, secret: Secret | None, target: str, url: str, admin_token: str
) -> HookResult:
    if secret is None:
        raise ConfigError("set this forge's webhook_secret first: unsigned webhooks are refused")
    path = hooks_path(target)
    as_admin = partial(client.request, credential=credential(admin_token))
    hooks = await pages(partial(as_admin, "GET"), path, _Hook)
    # A hook's secret can be neither read nor changed, so repair is replacement. The new one comes
    # first, since a doubled webhook is harmless and a gap is not.
    config = {"url": url, "content_type": "json", "secret": secret.value}
    hook = {"type": "gitea", "active": True, "events": EVENTS, "config": config}
    await as_admin("POST", path, json=hook)
    replaced = [hook for hook in hooks if hook.config.get("url") == url]
    for old in replaced:
        await as_admin("DELETE", f"{path}/{old.id}")
    return "repaired" if replaced else "created"
