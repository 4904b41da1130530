"""Looks up users, teams and repositories. An old name counts as not found."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from msgspec import Struct

from forgebot.forges.github.app import AppClient
from forgebot.forges.github.client import GitHubClient
from forgebot.forges.github.shapes import Identified, Repository, User, account
from forgebot.forges.http import skip_if_refused
from forgebot.forges.linked import escaped, every, names_and_owners, one, skip_if_missing
from forgebot.forges.model import Account, Bot, Repo


class _App(Struct):
    """A GitHub App, of which only the short name is needed."""

    slug: str


class _Team(Struct):
    """A team of an organisation."""

    id: int
    organization: Identified


class _Membership(Struct):
    """A user's membership of a team, which may still be pending."""

    state: str


async def me(client: GitHubClient, site: str) -> Bot:
    path = "/user"
    if isinstance(client, AppClient):
        slug = (await one(client, "/app", _App)).slug
        path = f"/users/{escaped(f'{slug}[bot]')}"
    bot = account(await one(client, path, User))
    no_reply = f"{{id}}+{{login}}@users.noreply.{urlsplit(site).hostname}"
    email = no_reply.format(id=bot.id, login=bot.login)
    return Bot(account=bot, handle=bot.login.removesuffix("[bot]"), email=email, no_reply=no_reply)


async def user(client: GitHubClient, login: str) -> Account | None:
    with skip_if_missing():
        return account(await one(client, f"/users/{escaped(login)}", User))
    return None


async def team(client: GitHubClient, name: str) -> str | None:
    org, _, slug = name.partition("/")
    with skip_if_missing():
        found = await one(client, f"/orgs/{escaped(org)}/teams/{escaped(slug)}", _Team)
        return f"{found.organization.id}/{found.id}"
    return None


async def is_member(client: GitHubClient, team_id: str, member: Account) -> bool:
    org, number = map(int, team_id.split("/"))
    with skip_if_missing():
        # GitHub asks for a name, and the one that we hold may have passed to someone else.
        about = f"/organizations/{org}"
        login = (await one(client, f"/user/{int(member.id)}", User, about=about)).login
        path = f"{about}/team/{number}/memberships/{escaped(login)}"
        return (await one(client, path, _Membership)).state == "active"
    return False


async def _named(client: GitHubClient, name: str) -> Repository | None:
    owner, _, short_name = name.partition("/")
    with skip_if_missing():
        return await one(client, f"/repos/{escaped(owner)}/{escaped(short_name)}", Repository)
    return None


async def find_repo(client: GitHubClient, name: str) -> Repo | None:
    found = await _named(client, name)
    return found.as_repo() if found else None


async def repos(client: GitHubClient, globs: Sequence[str]) -> list[Repo]:
    found: list[Repository] = []
    if isinstance(client, AppClient):
        # An App can answer only where it is installed.
        for each in await client.installations():
            with skip_if_refused():
                path = "/installation/repositories"
                found += await every(each, path, Repository, under="repositories")
    else:
        found += await every(client, "/user/repos", Repository)
        names, owners = names_and_owners(globs)
        for name in names - {each.full_name.lower() for each in found}:
            with skip_if_refused():
                found += filter(None, [await _named(client, name)])
        for owner in owners:
            with skip_if_refused(), skip_if_missing():
                found += await every(client, f"/users/{escaped(owner)}/repos", Repository)
    return list({each.id: each.as_repo() for each in found}.values())
