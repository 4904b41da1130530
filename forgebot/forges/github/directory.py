"""Looks up users, teams and repositories. An old name counts as not found."""

from urllib.parse import urlsplit

from msgspec import Struct

from forgebot.forges.github.app import AppClient
from forgebot.forges.github.client import GitHubClient
from forgebot.forges.github.shapes import Repository, User, account
from forgebot.forges.http import skip_if_refused
from forgebot.forges.linked import escaped, every, names_and_owners, one, skip_if_missing
from forgebot.forges.linked_forge import LinkedForge
from forgebot.forges.model import Account, Bot, Repo
from forgebot.forges.shapes import Row


class _App(Struct):
    """A GitHub App, of which only the short name is needed."""

    slug: str


class _Team(Struct):
    """A team of an organisation."""

    id: int
    organization: Row


class _Membership(Struct):
    """A user's membership of a team, which may still be pending."""

    state: str


async def _named(client: GitHubClient, name: str) -> Repository | None:
    owner, _, short_name = name.partition("/")
    with skip_if_missing():
        return await one(client, f"/repos/{escaped(owner)}/{escaped(short_name)}", Repository)
    return None


class GitHubDirectory(LinkedForge):
    """The part of the adapter that looks up accounts and repositories."""

    client: GitHubClient

    async def me(self) -> Bot:
        path = "/user"
        if isinstance(self.client, AppClient):
            slug = (await one(self.client, "/app", _App)).slug
            path = f"/users/{escaped(f'{slug}[bot]')}"
        bot = account(await one(self.client, path, User))
        no_reply = f"{{id}}+{{login}}@users.noreply.{urlsplit(self.settings.url).hostname}"
        email = no_reply.format(id=bot.id, login=bot.login)
        return Bot(
            account=bot, handle=bot.login.removesuffix("[bot]"), email=email, no_reply=no_reply
        )

    async def user(self, login: str) -> Account | None:
        with skip_if_missing():
            return account(await one(self.client, f"/users/{escaped(login)}", User))
        return None

    async def team(self, name: str) -> str | None:
        org, _, slug = name.partition("/")
        with skip_if_missing():
            found = await one(self.client, f"/orgs/{escaped(org)}/teams/{escaped(slug)}", _Team)
            return f"{found.organization.id}/{found.id}"
        return None

    async def is_member(self, team_id: str, member: Account) -> bool:
        org, number = map(int, team_id.split("/"))
        with skip_if_missing():
            # GitHub asks for a name, and the one that we hold may have passed to someone else.
            about = f"/organizations/{org}"
            login = (await one(self.client, f"/user/{int(member.id)}", User, about=about)).login
            path = f"{about}/team/{number}/memberships/{escaped(login)}"
            return (await one(self.client, path, _Membership)).state == "active"
        return False

    async def find_repo(self, name: str) -> Repo | None:
        found = await _named(self.client, name)
        return found.as_repo() if found else None

    async def repos(self) -> list[Repo]:
        found: list[Repository] = []
        if isinstance(self.client, AppClient):
            # An App can answer only where it is installed.
            for each in await self.client.installations():
                with skip_if_refused():
                    path = "/installation/repositories"
                    found += await every(each, path, Repository, under="repositories")
        else:
            found += await every(self.client, "/user/repos", Repository)
            names, owners = names_and_owners(self.settings.allowed_repos)
            for name in names - {each.full_name.lower() for each in found}:
                with skip_if_refused():
                    found += filter(None, [await _named(self.client, name)])
            for owner in owners:
                with skip_if_refused(), skip_if_missing():
                    found += await every(self.client, f"/users/{escaped(owner)}/repos", Repository)
        return list({each.id: each.as_repo() for each in found}.values())
