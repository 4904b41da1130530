"""Looks up users, teams, repositories and labels. An old name counts as not found."""

import re
from contextlib import suppress
from functools import partial
from typing import TypeVar
from urllib.parse import urlsplit

from forgebot.errors import ForgeError, skip_on_status
from forgebot.forges.base import Forge
from forgebot.forges.gitea.api import R, RepoApi, is_name, pages
from forgebot.forges.gitea.payloads import Repository, User
from forgebot.forges.http import ForgeClient, skip_if_refused
from forgebot.forges.linked import one, skip_if_missing
from forgebot.forges.model import Account, Label, Repo
from forgebot.forges.shapes import Row, from_answer

T = TypeVar("T")


class _Team(Row, kw_only=True):
    """A team of an organisation."""

    name: str


async def _one(client: ForgeClient, path: str, shape: type[T]) -> T | None:
    with skip_if_missing():
        return await one(client, path, shape)
    return None


async def _all(client: ForgeClient, path: str, shape: type[R]) -> list[R]:
    with skip_if_missing():
        return await pages(partial(client.request, "GET"), path, shape)
    return []


async def no_reply_domain(client: ForgeClient, bot: User) -> str:
    """Find the domain of the server's no-reply addresses, which its administrator chooses.

    The API names it only in the address that it shows of a user to someone who is not signed in.
    Where that fails, this returns the default.
    """
    answer = await client.send("GET", f"/users/{bot.login}", credential={})
    with suppress(ForgeError):
        shown = from_answer(client.checked(answer), User).email
        # Old servers show the real address, whose domain would give away other people's.
        if "@" in shown and (shown != bot.email or "noreply" in shown.rpartition("@")[2]):
            return shown.rpartition("@")[2]
    return f"noreply.{urlsplit(client.api_url).hostname}"


class _Label(Row, kw_only=True):
    """A label of an issue or pull request."""

    name: str
    description: str = ""
    is_archived: bool = False


async def labels(api: RepoApi) -> list[Label]:
    """List the labels of a repository and of its organisation, except archived ones."""
    found = await pages(api.get, "/labels", _Label)
    shared = f"/orgs/{api.repo.name.partition('/')[0]}/labels"
    # It is refused if the owner is a person, or the token may not read organisations.
    with skip_on_status(403, 404):
        found += await pages(partial(api.client.request, "GET"), shared, _Label)
    return [
        Label(id=each.id, name=each.name, description=each.description)
        for each in found
        if not each.is_archived
    ]


class GiteaDirectory(Forge):
    """The part of the adapter that looks up accounts and repositories."""

    async def user(self, login: str) -> Account | None:
        # `/users/search` is another route, and so a name that nobody can have.
        if not is_name(login) or login.lower() == "search":
            return None
        found = await _one(self.client, f"/users/{login}", User)
        return found.account if found else None

    async def team(self, name: str) -> str | None:
        if not is_name(name, parts=2):
            return None
        org, wanted = name.lower().split("/")
        teams = await _all(self.client, f"/orgs/{org}/teams", _Team)
        return next((str(team.id) for team in teams if team.name.lower() == wanted), None)

    async def is_member(self, team_id: str, account: Account) -> bool:
        """Say whether a team has an account, by id, since its name may have passed to someone else.

        Only the team's members and the organisation's owners may ask.
        """
        members = await _all(self.client, f"/teams/{int(team_id)}/members", Row)
        return any(str(member.id) == account.id for member in members)

    async def find_repo(self, name: str) -> Repo | None:
        found = (
            await _one(self.client, f"/repos/{name}", Repository)
            if is_name(name, parts=2)
            else None
        )
        return found.as_repo() if found else None

    async def repos(self) -> list[Repo]:
        """List the bot's repositories, and those that `allowed_repos` names.

        A glob with a wildcard in its owner adds nothing: it could mean a whole public forge.
        """
        found = await pages(partial(self.client.request, "GET"), "/user/repos", Repository)
        names = {row.full_name.lower() for row in found}
        for name in self.settings.allowed_repos:
            if is_name(name, parts=2) and name not in names:
                with skip_if_refused():
                    found += filter(None, [await _one(self.client, f"/repos/{name}", Repository)])
        for owner in {
            glob.partition("/")[0]
            for glob in self.settings.allowed_repos
            if re.search("[*?]", glob)
        }:
            if is_name(owner):
                with skip_if_refused():
                    found += await _all(self.client, f"/users/{owner}/repos", Repository)
        # With issues and pull requests both switched off, their listings are an error.
        usable = {row.id: row.as_repo() for row in found if row.has_issues or row.has_pull_requests}
        return list(usable.values())
