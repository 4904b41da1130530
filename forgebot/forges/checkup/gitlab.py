"""The checkup of GitLab."""

from typing import Any

from forgebot.forges.checkup.base import Checkup, Hook
from forgebot.forges.gitlab.hooks import hooks_of
from forgebot.forges.linked import bearer, skip_if_missing
from forgebot.forges.model import Repo

DEVELOPER = 30
_EVENTS = ("issues", "merge_requests", "note")


class GitLabCheckup(Checkup):
    """Examines a token and webhooks on GitLab."""

    token_advice = "As the bot's user, make an access token with the scope api."
    private_address_advice = (
        "GitLab sends no webhook to a private address until an administrator allows it under "
        "Settings > Network > Outbound requests."
    )

    async def missing_scopes(self) -> list[str] | None:
        with skip_if_missing():
            token = await self.client.json("GET", "/personal_access_tokens/self")
            return [] if "api" in token["scopes"] else ["api"]
        return None

    async def may_push(self, repo: Repo) -> bool | None:
        project = await self.client.json("GET", f"/projects/{int(repo.id)}")
        roles = filter(None, (project.get("permissions") or {}).values())
        levels = [role["access_level"] for role in roles]
        # Access through a group with which the project is shared may show in neither role.
        return max(levels) >= DEVELOPER if levels else None

    async def hooks(self, target: str, admin_token: str) -> list[Hook]:
        path, found = await hooks_of(self.client, target, dict[str, Any], bearer(admin_token))
        return [
            Hook(
                url=hook["url"],
                is_active=hook.get("alert_status", "executable") == "executable",
                missing_events=[event for event in _EVENTS if not hook.get(f"{event}_events")],
                path=f"{path}/{hook['id']}",
                raw={},
            )
            for hook in found
        ]

    async def send_test(self, hook: Hook, admin_token: str) -> bool:
        # Not an issue or a note: its sample would be a real one, which may hold a mention.
        with skip_if_missing():
            path = f"{hook.path}/test/push_events"
            await self.client.request("POST", path, credential=bearer(admin_token))
            return True
        return False
