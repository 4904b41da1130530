"""Looks up users, groups and projects. An old name counts as not found."""

from urllib.parse import urlsplit

from msgspec import Struct

from forgebot.forges.gitlab.shapes import Project, User, account
from forgebot.forges.http import skip_if_refused
from forgebot.forges.linked import escaped, every, names_and_owners, one, skip_if_missing
from forgebot.forges.linked_forge import LinkedForge
from forgebot.forges.model import Account, Bot, Repo

GUEST = 10
"""The lowest level of access that is more than a right to see the group."""


class _Me(User):
    """The bot's own user, with its email addresses."""

    commit_email: str | None = None
    email: str | None = None


class _Group(Struct):
    """A group, which serves as a team."""

    id: int
    full_path: str


class _Member(Struct):
    """A user's membership of a group."""

    access_level: int
    state: str = "active"
    membership_state: str = "active"


class GitLabDirectory(LinkedForge):
    """The part of the adapter that looks up accounts and repositories."""

    async def me(self) -> Bot:
        found = await one(self.client, "/user", _Me)
        email = found.commit_email or found.email or ""
        # An administrator can change the domain, which shows only if the bot uses its own address.
        local, _, domain = email.partition("@")
        if local != f"{found.id}-{found.username}":
            domain = f"users.noreply.{urlsplit(self.client.api_url).hostname}"
        no_reply = f"{{id}}-{{login}}@{domain}"
        return Bot(account=account(found), handle=found.username, email=email, no_reply=no_reply)

    async def user(self, login: str) -> Account | None:
        found = await every(self.client, "/users", User, {"username": login}) if login else []
        return next(
            (account(each) for each in found if each.username.lower() == login.lower()), None
        )

    async def team(self, name: str) -> str | None:
        with skip_if_missing():
            query = {"with_projects": "false"}
            group = await one(self.client, f"/groups/{escaped(name)}", _Group, params=query)
            return str(group.id) if group.full_path.lower() == name.lower() else None
        return None

    async def is_member(self, team_id: str, member: Account) -> bool:
        """Say whether an account is a direct member of a group.

        With inherited members, a team would mean its whole organisation.
        """
        with skip_if_missing():
            found = await one(
                self.client, f"/groups/{int(team_id)}/members/{int(member.id)}", _Member
            )
            return found.access_level >= GUEST and found.state == found.membership_state == "active"
        return False

    async def find_repo(self, name: str) -> Repo | None:
        with skip_if_missing():
            repo = (await one(self.client, f"/projects/{escaped(name)}", Project)).as_repo()
            return repo if repo.name.lower() == name.lower() else None
        return None

    async def repos(self) -> list[Repo]:
        brief = {"simple": "true", "order_by": "id"}
        projects = await every(self.client, "/projects", Project, {**brief, "membership": "true"})
        names, owners = names_and_owners(self.settings.allowed_repos)
        for owner in owners:
            with skip_if_refused(), skip_if_missing():
                query = {**brief, "include_subgroups": "true", "with_shared": "false"}
                projects += await every(
                    self.client, f"/groups/{escaped(owner)}/projects", Project, query
                )
                continue
            with skip_if_refused(), skip_if_missing():
                projects += await every(
                    self.client, f"/users/{escaped(owner)}/projects", Project, brief
                )
        found = [project.as_repo() for project in projects]
        for name in names - {repo.name.lower() for repo in found}:
            with skip_if_refused():
                found += filter(None, [await self.find_repo(name)])
        return list({repo.id: repo for repo in found}.values())
