"""Who and what has a name now. A redirect from an old name counts as nothing found."""

import re
from collections.abc import Awaitable, Sequence
from functools import partial
from typing import TypeVar

from forgebot.errors import ForgeError
from forgebot.forges.gitea.api import NOT_THERE, R, is_name, pages
from forgebot.forges.gitea.payloads import Repository, Row, User
from forgebot.forges.http import ForgeClient, unless_barred
from forgebot.forges.model import Account, Repo
from forgebot.forges.shapes import from_answer

T = TypeVar("T")


class _Team(Row, kw_only=True):
    name: str


async def _if_there(lookup: Awaitable[T]) -> T | None:
    try:
        return await lookup
    except ForgeError as error:
        if error.status in NOT_THERE:
            return None
        raise


async def _one(client: ForgeClient, path: str, shape: type[T]) -> T | None:
    response = await _if_there(client.request("GET", path))
    return from_answer(response, shape) if response else None


async def _all(client: ForgeClient, path: str, shape: type[R]) -> list[R]:
    return await _if_there(pages(partial(client.request, "GET"), path, shape)) or []


async def user(client: ForgeClient, login: str) -> Account | None:
    # `/users/search` is another route, and so a name that nobody can have.
    if not is_name(login) or login.lower() == "search":
        return None
    found = await _one(client, f"/users/{login}", User)
    return found.account if found else None


async def team(client: ForgeClient, name: str) -> str | None:
    if not is_name(name, parts=2):
        return None
    org, wanted = name.lower().split("/")
    teams = await _all(client, f"/orgs/{org}/teams", _Team)
    return next((str(team.id) for team in teams if team.name.lower() == wanted), None)


async def is_member(client: ForgeClient, team_id: str, account: Account) -> bool:
    """By id, since the account's name may have passed to someone else.

    Only the team's members and the organisation's owners may ask.
    """
    members = await _all(client, f"/teams/{int(team_id)}/members", Row)
    return any(str(member.id) == account.id for member in members)


async def find_repo(client: ForgeClient, name: str) -> Repo | None:
    found = await _one(client, f"/repos/{name}", Repository) if is_name(name, parts=2) else None
    return found.repo if found else None


async def repos(client: ForgeClient, globs: Sequence[str]) -> list[Repo]:
    """A glob with a wildcard in its owner adds nothing: it could mean a whole public forge."""
    found = await pages(partial(client.request, "GET"), "/user/repos", Repository)
    names = {row.full_name.lower() for row in found}
    for name in globs:
        if is_name(name, parts=2) and name not in names:
            with unless_barred():
                found += filter(None, [await _one(client, f"/repos/{name}", Repository)])
    for owner in {glob.partition("/")[0] for glob in globs if re.search("[*?]", glob)}:
        if is_name(owner):
            with unless_barred():
                found += await _all(client, f"/users/{owner}/repos", Repository)
    # With issues and pull requests both switched off, their listings are an error.
    usable = {row.id: row.repo for row in found if row.has_issues or row.has_pull_requests}
    return list(usable.values())
