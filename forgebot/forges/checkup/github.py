"""The checkup of GitHub."""

from contextlib import suppress
from datetime import datetime

from forgebot.forges.base import Forge
from forgebot.forges.checkup.base import Checkup, Hook, Right
from forgebot.forges.github.client import is_fine_grained, repo_path
from forgebot.forges.github.hooks import ListedHook, hooks_path
from forgebot.forges.github.manifest import PERMISSIONS, grants
from forgebot.forges.github.webhooks import ACTIONS
from forgebot.forges.linked import bearer, every, skip_if_missing
from forgebot.forges.model import Bot, Repo

_PERMISSIONS: dict[Right, tuple[str, ...]] = {
    "issues": ("issues",),
    "pulls": ("pull_requests",),
    "checks": ("checks", "actions"),
    "statuses": ("statuses",),
    "workflows": ("workflows",),
}
# Nothing lists a fine-grained token's rights. But GitHub checks them before it validates a body,
# and each of these lacks a required field.
_EMPTY_POSTS: dict[Right, str] = {
    "issues": "/issues",
    "pulls": "/pulls",
    "statuses": f"/statuses/{'0' * 40}",
}


class GitHubCheckup(Checkup):
    """Examines a token or an App, and webhooks, on GitHub."""

    token_advice = (
        "As the bot's user, make a classic token with the scope repo (and workflow to change "
        "workflows, and read:org for allowed_teams). A fine-grained token works only for a member "
        "of the organisation that owns the repositories: let it write Contents, Issues, Pull "
        "requests, Commit statuses and Workflows, and read Actions and Members. "
        "Or use a GitHub App, which `forgebot init --app` sets up."
    )
    private_address_advice = "GitHub's cloud cannot reach a private address: set public_url."

    def __init__(self, forge: Forge) -> None:
        super().__init__(forge)
        self._is_app = bool(forge.settings.app_id)
        self._lacked_by_token: list[Right] | None = None

    def credential_advice(self) -> str:
        if not self._is_app:
            return self.token_advice
        wanted = ", ".join(f"{name}: {level}" for name, level in PERMISSIONS.items())
        return (
            "Check app_id and app_key, and install the App on the account that owns the "
            f"repositories. Its permissions should be {wanted}. That account must accept a change."
        )

    def rights_advice(self) -> str:
        return self.credential_advice()

    def access_advice(self, bot: Bot) -> str:
        settings = self.forge.settings
        if self._is_app:
            return (
                f'Install the App on it, under "Install App" in the settings of {bot.handle}, '
                "and let it write Contents. Or correct allowed_repos."
            )
        if settings.token and is_fine_grained(settings.token.value):
            return (
                "A fine-grained token serves one owner, and never a collaborator. Use a classic "
                f"token or an App, unless {bot.handle} is a member of the owning organisation. If "
                "it is, the token must be approved for the repository and able to write Contents."
            )
        return super().access_advice(bot)

    async def _scopes(self) -> set[str] | None:
        """Return a classic token's scopes. No other kind has this header."""
        listed = (await self.client.request("GET", "/user")).headers.get("x-oauth-scopes")
        return None if listed is None else {scope.strip() for scope in listed.split(",")}

    async def missing_scopes(self) -> list[str] | None:
        has_teams = bool(self.forge.settings.allowed_teams)
        if self._is_app:
            granted = (await self.client.json("GET", "/app"))["permissions"]
            needed = ["contents", "issues", "pull_requests", *(["members"] if has_teams else [])]
            return [f"{name}: {PERMISSIONS[name]}" for name in needed if not grants(granted, name)]
        if (held := await self._scopes()) is None:
            return None
        wanted = {"repo": {"repo", "public_repo"}}
        if has_teams:
            wanted["read:org"] = {"read:org", "write:org", "admin:org"}
        return [scope for scope, enough in wanted.items() if not held & enough]

    async def expires_at(self) -> float | None:
        if not self._is_app:
            headers = (await self.client.request("GET", "/user")).headers
            stated = headers.get("github-authentication-token-expiration", "")
            with suppress(ValueError):
                moment = datetime.strptime(stated.replace("UTC", "+0000"), "%Y-%m-%d %H:%M:%S %z")
                return moment.timestamp()
        return None

    async def is_read_only(self, repo: Repo) -> bool:
        return bool((await self.client.json("GET", repo_path(repo.id))).get("archived"))

    async def may_push(self, repo: Repo) -> bool | None:
        if self._is_app:
            return None  # An App's rights are its installation's, which this field leaves out.
        found = await self.client.json("GET", repo_path(repo.id))
        may: bool | None = found.get("permissions", {}).get("push")
        return may

    async def other_missing_rights(self, repo: Repo) -> list[Right]:
        root = repo_path(repo.id)
        if self._is_app:
            # Not the App's own: each account must accept a permission that is added later.
            held = (await self.client.json("GET", f"{root}/installation"))["permissions"]
            lacked = [
                r for r, all_of in _PERMISSIONS.items() if not all(grants(held, p) for p in all_of)
            ]
        else:
            if self._lacked_by_token is None:
                self._lacked_by_token = await self._try_token(root)
            lacked = list(self._lacked_by_token)
        if (await self.forge.code.merge_rules(repo.id, repo.default_branch)).has_queue:
            lacked.append("merge")
        return lacked

    async def _try_token(self, root: str) -> list[Right]:
        """Find what a token lacks, which is the same in each repository that it may push to."""
        if (held := await self._scopes()) is not None:
            return [] if "workflow" in held else ["workflows"]
        lacked = [
            right
            for right, path in _EMPTY_POSTS.items()
            if await self.is_refused("POST", root + path, json={})
        ]
        if await self.is_refused("GET", f"{root}/actions/runs", params={"per_page": 1}):
            lacked.append("checks")
        return lacked

    async def own_hook(self) -> Hook | None:
        if not self._is_app:
            return None
        with skip_if_missing():
            if url := (await self.client.json("GET", "/app/hook/config")).get("url"):
                events = (await self.client.json("GET", "/app"))["events"]
                missing = [name for name in ACTIONS if name not in events]
                return Hook(url=url, is_active=True, missing_events=missing, path="", raw={})
        return None

    async def hooks(self, target: str, admin_token: str) -> list[Hook]:
        path = hooks_path(target)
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
        if not hook.path:
            return False  # An App's webhook has no ping.
        await self.client.request("POST", f"{hook.path}/pings", credential=bearer(admin_token))
        return True
