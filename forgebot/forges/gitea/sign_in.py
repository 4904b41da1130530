"""Asks Forgejo or Gitea with the person's own token, since it tells only admins about others."""

from msgspec import Struct

from forgebot.errors import skip_on_status
from forgebot.forges import sign_in
from forgebot.forges.linked import one
from forgebot.forges.model import Account, Place


class _Permissions(Struct):
    """What the asker may do with a repository's code."""

    push: bool = False
    pull: bool = False


class _Repository(Struct):
    """A repository, of which only the asker's rights are needed."""

    permissions: _Permissions


class SignIn(sign_in.SignIn):
    """Signing in with Forgejo or Gitea."""

    oauth_path = "/login/oauth"
    scope = "read:user read:repository"
    where_to_register = "Settings > Applications, as a confidential client"

    async def right(self, account: Account, repo_id: str) -> sign_in.Right | None:
        with skip_on_status(*sign_in.HIDDEN):
            may = (await one(self.client, f"/repositories/{int(repo_id)}", _Repository)).permissions
            return "write" if may.push else "read" if may.pull else None
        return None

    async def is_locked(self, place: Place) -> bool:
        repo = await self.forge.repo(place.repo_id)
        return await self._flag(f"/repos/{repo.name}/issues/{place.number}", "is_locked")
