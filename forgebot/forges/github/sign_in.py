"""Asks GitHub about a person as the bot, so that their own token needs no scope.

The only scope that shows private repositories would also let it write to all of them.
"""

from msgspec import Struct

from forgebot.errors import ForgeUnavailable, skip_on_status
from forgebot.forges import sign_in
from forgebot.forges.github.client import repo_path
from forgebot.forges.linked import escaped, one
from forgebot.forges.model import Account, Place
from forgebot.forges.shapes import Row

# GitHub counts maintain as write, and triage as read.
_RIGHTS: dict[str, sign_in.Right] = {"admin": "write", "write": "write", "read": "read"}


class _Permission(Struct):
    """A user's highest right in a repository, through whichever team or organisation."""

    permission: str
    user: Row | None = None


class SignIn(sign_in.SignIn):
    """Signing in with GitHub, through an OAuth app or a GitHub App."""

    oauth_path = "/login/oauth"
    scope = ""
    where_to_register = "Settings > Developer settings > OAuth Apps"

    async def right(self, account: Account, repo_id: str) -> sign_in.Right | None:
        path = f"{repo_path(repo_id)}/collaborators/{escaped(account.login)}/permission"
        with skip_on_status(*sign_in.HIDDEN):
            try:
                found = await one(self.forge.client, path, _Permission)
            except ForgeUnavailable as error:
                # A rate limit has the status 403 too, and says nothing about the person.
                raise ForgeUnavailable(str(error)) from None
            # GitHub asks for a name, which may have passed to someone else.
            if found.user and str(found.user.id) == account.id:
                return _RIGHTS.get(found.permission)
        return None

    async def is_locked(self, place: Place) -> bool:
        return await self._flag(f"{repo_path(place.repo_id)}/issues/{place.number}", "locked")
