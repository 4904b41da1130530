"""Asks GitLab with the person's own token, so that it applies its own rules on what is secret."""

from collections.abc import Collection

from msgspec import Struct

from forgebot.errors import skip_on_status
from forgebot.forges import sign_in
from forgebot.forges.linked import PAGE_SIZE, one
from forgebot.forges.model import Account, Place

REPORTER, DEVELOPER = 20, 30
"""The levels from which a member sees every confidential issue, and may push."""
_PLURALS = {"issue": "issues", "pull": "merge_requests"}


class _Member(Struct):
    """A user's highest membership of a project, through whichever group."""

    access_level: int
    state: str = "active"
    membership_state: str = "active"


class _Numbered(Struct):
    """An issue or merge request, of which only the number is needed."""

    iid: int


class SignIn(sign_in.SignIn):
    """Signing in with GitLab."""

    oauth_path = "/oauth"
    token_endpoint = "token"
    scope = "read_api"
    where_to_register = "Edit profile > Applications, as confidential and with the scope read_api"

    async def right(self, account: Account, repo_id: str) -> sign_in.Right | None:
        project = f"/projects/{int(repo_id)}"
        with skip_on_status(*sign_in.HIDDEN):
            member = await one(self.client, f"{project}/members/all/{int(account.id)}", _Member)
            is_active = member.state == member.membership_state == "active"
            if is_active and member.access_level >= REPORTER:
                return "write" if member.access_level >= DEVELOPER else "read"
        # A guest sees a private project, but not its code.
        with skip_on_status(*sign_in.HIDDEN):
            await self.client.request(
                "GET", f"{project}/repository/branches", params={"per_page": 1}
            )
            return "read_some"
        return None

    async def visible(self, places: Collection[Place]) -> set[Place]:
        found: set[Place] = set()
        for kind, plural in _PLURALS.items():
            wanted = [place for place in places if place.kind == kind]
            for start in range(0, len(wanted), PAGE_SIZE):
                batch = {place.number: place for place in wanted[start : start + PAGE_SIZE]}
                path = f"/projects/{int(wanted[0].repo_id)}/{plural}"
                query = {"iids[]": list(batch), "per_page": PAGE_SIZE}
                with skip_on_status(*sign_in.HIDDEN):
                    rows = await one(self.client, path, list[_Numbered], params=query)
                    found.update(batch[row.iid] for row in rows if row.iid in batch)
        return found

    async def is_locked(self, place: Place) -> bool:
        path = f"/projects/{int(place.repo_id)}/{_PLURALS[place.kind]}/{place.number}"
        return await self._flag(path, "discussion_locked")
