"""The checkup of GitLab."""

from datetime import datetime
from typing import Any

from forgebot.forges.checkup.base import Checkup, Hook, Right
from forgebot.forges.gitlab.hooks import hooks_of
from forgebot.forges.linked import bearer, escaped, skip_if_missing
from forgebot.forges.model import Repo

DEVELOPER, MAINTAINER = 30, 40
_EVENTS = ("issues", "merge_requests", "note")


class GitLabCheckup(Checkup):
    """Examines a token and webhooks on GitLab."""

    token_advice = "As the bot's user, make an access token with the scope api."
    private_address_advice = (
        "GitLab sends no webhook to a private address until an administrator allows it under "
        "Settings > Network > Outbound requests."
    )

    async def _token(self) -> dict[str, Any]:
        with skip_if_missing():
            return dict(await self.client.json("GET", "/personal_access_tokens/self"))
        return {}

    async def _project(self, repo: Repo) -> dict[str, Any]:
        return dict(await self.client.json("GET", f"/projects/{int(repo.id)}"))

    async def missing_scopes(self) -> list[str] | None:
        if not (token := await self._token()):
            return None
        return [] if "api" in token["scopes"] else ["api"]

    async def expires_at(self) -> float | None:
        day = (await self._token()).get("expires_at")
        return datetime.fromisoformat(f"{day[:10]}T00:00Z").timestamp() if day else None

    async def is_read_only(self, repo: Repo) -> bool:
        return bool((await self._project(repo)).get("archived"))

    async def may_push(self, repo: Repo) -> bool | None:
        role = _role(await self._project(repo))
        return None if role is None else role >= DEVELOPER

    async def other_missing_rights(self, repo: Repo) -> list[Right]:
        # A Developer may do all else, unless it is switched off or the branch is protected.
        project = await self._project(repo)
        if project.get("merge_requests_access_level") == "disabled":
            return ["pulls"]
        if repo.default_branch and (_role(project) or MAINTAINER) < MAINTAINER:
            with skip_if_missing():
                path = f"/projects/{int(repo.id)}/repository/branches"
                branch = await self.client.json("GET", f"{path}/{escaped(repo.default_branch)}")
                may_merge = branch.get("developers_can_merge") or branch.get("can_push")
                return ["merge"] if branch.get("protected") and not may_merge else []
        return []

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


def _role(project: dict[str, Any]) -> int | None:
    """Return the bot's level. Access through a group that the project is shared with has none."""
    roles = filter(None, (project.get("permissions") or {}).values())
    return max((role["access_level"] for role in roles), default=None)
