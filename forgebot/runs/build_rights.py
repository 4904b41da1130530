"""Decides what the build of a repository's environment gets. Forks get copies of its result."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from forgebot.config import agents
from forgebot.config.settings import Policy
from forgebot.config.values import Secret
from forgebot.runs import tokens
from forgebot_agents import wire
from forgebot_agents.profiles import AGENTS, Profile

_URL_WITH_LOGIN = re.compile(r"https?://[^/\s@]+@|://[^/\s@:]*:[^/\s@]+@", re.IGNORECASE)


def issue(
    key: bytes, policy: Policy, session: str, profiles: Iterable[Profile] = ()
) -> wire.BuildRights:
    """Return the rights of a build that a session may start: nothing secret, and no write.

    `profiles` are the agents of the build's host.
    """
    plain = {name: v for name, v in policy.env.items() if not _is_secret(name, v)}
    env, whole = agents.revealed(plain | proxies_in(policy)), agents.revealed(policy.env)
    moved = _agent_folders(whole, *(whole | each.env for each in profiles))
    return wire.BuildRights(
        token=tokens.issue(key, "build", session),
        env=env,
        network=(*policy.network, *["*"] * policy.network_requests),
        logins=tuple(sorted(moved - _agent_folders({}, env))),
    )


def _is_secret(name: str, variable: Secret) -> bool:
    # Installers write the URL of an index into their logs and caches, which every copy has.
    has_login = _URL_WITH_LOGIN.search(variable.value) is not None
    return has_login or any(agents.secret_values({name: variable}))


def _agent_folders(*envs: Mapping[str, str]) -> set[str]:
    kinds = [kind for agent in AGENTS.values() for kind in agent.state_folders]
    return {str(kind.locate(Path(), env)) for env in envs for kind in kinds}


def proxies_in(policy: Policy) -> dict[str, Secret]:
    """Return the variables that name the host's own proxy. The runner keeps those from `setup`."""
    names = ("http_proxy", "https_proxy", "all_proxy")
    return {n: v for n, v in policy.env.items() if n in (*names, *map(str.upper, names))}
