"""Evaluates the allow-lists against pins: the ids that held each name when it was first seen."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Literal

from forgebot.config.settings import ForgeSettings
from forgebot.forges.model import Account, Repo

PinKey = tuple[Literal["user", "team", "repo", "owner"], str]
Pins = Mapping[PinKey, str]


def is_listed(account: Account, names: Sequence[str], pins: Pins) -> bool:
    """Say whether one of these names is pinned to the account."""
    return any(pins.get(("user", name)) == account.id for name in names)


def is_wanted(key: PinKey, settings: ForgeSettings) -> bool:
    """Say whether the config still names a pin. Removing the name is how to undo one."""
    kind, name = key
    if kind == "owner":
        owners = (_owner(pattern) for pattern in settings.allowed_repos if _needs_owner(pattern))
        return any(fnmatchcase(name, owner) or name.startswith(f"{owner}/") for owner in owners)
    users = [*settings.allowed_users, *settings.automated_users]
    listed = {"user": users, "team": settings.allowed_teams, "repo": settings.allowed_repos}
    return name in listed[kind]


def repo_claims(repo: Repo, patterns: Sequence[str]) -> dict[PinKey, str]:
    """Return the pins that this repository would take, if nobody has them yet."""
    name = repo.name.lower()
    claims: dict[PinKey, str] = {}
    for pattern in patterns:
        if name == pattern:
            claims["repo", name] = repo.id
        elif _needs_owner(pattern) and fnmatchcase(name, pattern):
            claims["owner", _owner(name)] = repo.owner_id
    return claims


def allowed_name(repo: Repo, patterns: Sequence[str], pins: Pins, before: str | None) -> str | None:
    """Return the name under which a repository is allowed, or None if it is not.

    `before` is what this last returned for the repository.
    """
    name = repo.name.lower()
    if before and any(fnmatchcase(before, pattern) for pattern in patterns):
        return before
    former_owners = [
        o for (kind, o), held in pins.items() if (kind, held) == ("owner", repo.owner_id)
    ]
    spellings = [name, *(f"{owner}/{name.rpartition('/')[2]}" for owner in former_owners)]
    for pattern in patterns:
        if pins.get(("repo", pattern)) == repo.id:
            return pattern
        for spelling in spellings if _is_glob(pattern) else ():
            is_owners = pins.get(("owner", _owner(spelling))) == repo.owner_id
            if fnmatchcase(spelling, pattern) and (is_owners or not _needs_owner(pattern)):
                return spelling
    return None


def _is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def _needs_owner(pattern: str) -> bool:
    """Say whether a glob names one owner, as `alice/*` does and `*/docs` does not."""
    return _is_glob(pattern) and not _is_glob(pattern.partition("/")[0])


def _owner(name: str) -> str:
    return name.rpartition("/")[0]
