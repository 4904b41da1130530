"""Decides what the build of a repository's environment gets. Forks get copies of its result."""

from forgebot.config import agents
from forgebot.config.settings import Policy
from forgebot.config.values import Secret
from forgebot.runs import tokens
from forgebot_agents import wire


def issue(key: bytes, policy: Policy, session: str) -> wire.BuildRights:
    """Return the rights of a build that a session may start: nothing secret, and no write."""
    env = {name: v for name, v in policy.env.items() if not any(agents.secret_values({name: v}))}
    return wire.BuildRights(
        token=tokens.issue(key, "build", session),
        env=agents.revealed(env | proxies_in(policy)),
        network=(*policy.network, *["*"] * policy.network_requests),
    )


def proxies_in(policy: Policy) -> dict[str, Secret]:
    """Return the variables that name the host's own proxy. The runner keeps those from `setup`."""
    names = ("http_proxy", "https_proxy", "all_proxy")
    return {n: v for n, v in policy.env.items() if n in (*names, *map(str.upper, names))}
