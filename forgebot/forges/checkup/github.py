"""The checkup of GitHub."""

from forgebot.forges.checkup.base import Checkup, Hook
from forgebot.forges.github.client import repo_path
from forgebot.forges.github.hooks import ListedHook
from forgebot.forges.github.webhooks import ACTIONS
from forgebot.forges.linked import bearer, escaped, every
from forgebot.forges.model import Repo


class GitHubCheckup(Checkup):
    """Examines a token and webhooks on GitHub."""

    token_advice = (
        "As the bot's user, make a classic token with the scope repo (and read:org for "
        "allowed_teams), or a fine-grained one that may write contents, issues and pull requests."
    )
    private_address_advice = "GitHub's cloud cannot reach a private address: set public_url."

    async def missing_scopes(self) -> list[str] | None:
        if self.forge.settings.app_id:
            return None
        # Only a classic token has this header.
        listed = (await self.client.request("GET", "/user")).headers.get("x-oauth-scopes")
        if listed is None:
            return None
        wanted = {"repo": {"repo", "public_repo"}}
        if self.forge.settings.allowed_teams:
            wanted["read:org"] = {"read:org", "write:org", "admin:org"}
        held = {scope.strip() for scope in listed.split(",")}
        return [scope for scope, enough in wanted.items() if not held & enough]

    async def may_push(self, repo: Repo) -> bool | None:
        if self.forge.settings.app_id:
            return None  # An App's rights are its installation's, which this field leaves out.
        found = await self.client.json("GET", repo_path(repo.id))
        may: bool | None = found.get("permissions", {}).get("push")
        return may

    async def hooks(self, target: str, admin_token: str) -> list[Hook]:
        path = f"/{'repos' if '/' in target else 'orgs'}/{escaped(target, slashes=True)}/hooks"
        return [
            Hook(
                url=hook.config.url,
                is_active=hook.active,
                missing_events=[name for name in ACTIONS if not {name, "*"} & set(hook.events)],
                path=f"{path}/{hook.id}",
                raw={},
            )
            for hook in await every(self.client, path, ListedHook, credential=bearer(admin_token))
        ]

    async def send_test(self, hook: Hook, admin_token: str) -> bool:
        await self.client.request("POST", f"{hook.path}/pings", credential=bearer(admin_token))
        return True
