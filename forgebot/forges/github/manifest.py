"""The settings of a GitHub App that can be the bot."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from forgebot.forges.github.watcher import CHECK_EVENTS
from forgebot.forges.github.webhooks import ACTIONS

PERMISSIONS = {
    "metadata": "read",
    "contents": "write",
    "issues": "write",
    "pull_requests": "write",
    "statuses": "write",
    "workflows": "write",
    "actions": "read",
    "checks": "read",
    "members": "read",
}


def grants(held: Mapping[str, str], permission: str) -> bool:
    """Say whether an App holds a permission at the level that the bot needs."""
    return held.get(permission) in (PERMISSIONS[permission], "write", "admin")


def manifest(name: str, homepage: str, webhook_url: str | None) -> dict[str, Any]:
    """Describe the App in GitHub's format. One with no webhook can subscribe to no event."""
    described = {"name": name, "url": homepage, "public": False, "default_permissions": PERMISSIONS}
    if webhook_url:
        described["hook_attributes"] = {"url": webhook_url, "active": True}
        described["default_events"] = [*ACTIONS, *CHECK_EVENTS]
    return described


def registration_link(forge_url: str, org: str | None, described: Mapping[str, Any]) -> str:
    """Return a link to GitHub's form for a new App, filled in from a manifest.

    A manifest itself must be posted by a browser that can then reach this machine. A link also
    works from an SSH session.
    """
    query = {"name": described["name"], "url": described["url"], "public": "false"}
    query |= described["default_permissions"]
    query["webhook_active"] = "true" if "hook_attributes" in described else "false"
    if hook := described.get("hook_attributes"):
        query |= {"webhook_url": hook["url"], "events[]": described["default_events"]}
    owner = f"/organizations/{quote(org, safe='')}" if org else ""
    return f"{forge_url}{owner}/settings/apps/new?{urlencode(query, doseq=True)}"
