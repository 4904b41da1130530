"""The checkup of Forgejo and Gitea."""

from functools import partial
from typing import Any

import msgspec

from forgebot.errors import skip_on_status
from forgebot.forges.checkup.base import Checkup, Hook, Right
from forgebot.forges.code import escape_path
from forgebot.forges.gitea.api import credential, pages
from forgebot.forges.gitea.hooks import hooks_path
from forgebot.forges.model import Repo
from forgebot.forges.shapes import Row

# No route lists a token's scopes. But they are checked first, and nothing can be called "-".
_TRIALS = {
    "read:user": ("GET", "/user"),
    "write:issue": ("POST", "/repos/-/-/issues/0/comments"),
    "write:repository": ("POST", "/repos/-/-/pulls"),
}
_EVENTS = ("issues", "issue_comment", "pull_request", "pull_request_comment", "pull_request_review")
_ACTS = {
    "issue_assign": "assigned issues",
    "pull_request_assign": "assigned pull requests",
    "pull_request_review_request": "requests for a review",
    "pull_request_sync": "pushes to pull requests",
}
# What a hook lists, and how it must be asked for. As they are, the first two mean whole families.
_SPELLINGS = {
    "issues": "issues_only",
    "pull_request": "pull_request_only",
    # Not `pull_request_review_comment`, which Forgejo lists for any hook that takes comments.
    "pull_request_review_approved": "pull_request_review",
    "pull_request_review_rejected": "pull_request_review",
}


class _Hook(Row, kw_only=True):
    """A webhook as the API lists it."""

    active: bool
    config: dict[str, str]
    events: list[str] | None = None
    branch_filter: str = ""
    authorization_header: str | None = None

    def takes(self, event: str) -> bool:
        return any(event in (listed, _SPELLINGS.get(listed)) for listed in self.events or ())


class GiteaCheckup(Checkup):
    """Examines a token and webhooks on Forgejo or Gitea."""

    token_advice = (
        "As the bot's user, under Settings > Applications, make a token with read:user, "
        "write:issue and write:repository (and read:organization for allowed_teams). "
        "Choose all repositories: a Forgejo token for specific ones cannot have read:user."
    )
    private_address_advice = (
        "Forgejo and Gitea send no webhook to a private address until ALLOWED_HOST_LIST under "
        "[webhook] in their app.ini names it, or says `loopback` or `private`."
    )

    async def missing_scopes(self) -> list[str]:
        trials = dict(_TRIALS)
        if self.forge.settings.allowed_teams:
            trials["read:organization"] = ("GET", "/orgs/-/teams")
        missing = []
        for scope, (method, path) in trials.items():
            response = await self.client.send(method, path)
            if response.status_code == 403 and "scope" in response.text:
                missing.append(scope)
        return missing

    async def _repository(self, repo: Repo) -> dict[str, Any]:
        return dict(await self.client.json("GET", f"/repositories/{int(repo.id)}"))

    async def may_push(self, repo: Repo) -> bool | None:
        found = await self._repository(repo)
        may: bool | None = found.get("permissions", {}).get("push")
        return may

    async def is_read_only(self, repo: Repo) -> bool:
        found = await self._repository(repo)
        return bool(found.get("archived") or found.get("mirror"))

    async def other_missing_rights(self, repo: Repo) -> list[Right]:
        # A team has a right for each unit. Whoever may read issues or pull requests may write
        # their own, and statuses go with the code.
        found = await self._repository(repo)
        root, lacked = f"/repos/{escape_path(repo.name)}", list[Right]()

        async def is_hidden(kind: str) -> bool:
            return await self.is_refused("GET", f"{root}/issues", params={"type": kind, "limit": 1})

        if found.get("has_issues") and await is_hidden("issues"):
            lacked.append("issues")
        if await is_hidden("pulls"):
            lacked.append("pulls")
        with skip_on_status(404):  # An empty repository has no branch.
            path = f"{root}/branches/{escape_path(repo.default_branch)}"
            if (await self.client.json("GET", path)).get("user_can_merge") is False:
                lacked.append("merge")
        return lacked

    async def hooks(self, target: str, admin_token: str) -> list[Hook]:
        path = hooks_path(target)
        get = partial(self.client.request, "GET", credential=credential(admin_token))
        return [
            Hook(
                url=hook.config.get("url", ""),
                is_active=hook.active,
                missing_events=[event for event in _EVENTS if not hook.takes(event)],
                path=f"{path}/{hook.id}",
                raw=msgspec.structs.asdict(hook),
                unheard=[act for event, act in _ACTS.items() if not hook.takes(event)],
            )
            for hook in await pages(get, path, _Hook)
        ]

    async def send_test(self, hook: Hook, admin_token: str) -> bool:
        if hook.path.startswith("/orgs/"):
            return False
        ask = partial(self.client.request, credential=credential(admin_token))
        events = [_SPELLINGS.get(event, event) for event in hook.raw["events"] or ()]
        if "push" in events:
            await ask("POST", f"{hook.path}/tests")
            return True
        # The test is a push, and is dropped unless the hook takes those. An edit blanks what it
        # leaves out.
        kept: dict[str, Any] = {k: hook.raw[k] for k in ("branch_filter", "authorization_header")}
        if kept["authorization_header"] is None:
            return False  # What the forge does not show cannot be put back.
        try:
            widened = {"events": [*events, "push"], "branch_filter": "*"}
            await ask("PATCH", hook.path, json=kept | widened)
            await ask("POST", f"{hook.path}/tests")
        finally:
            await ask("PATCH", hook.path, json=kept | {"events": events})
        return True
