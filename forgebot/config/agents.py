"""The agents that a config offers, and which of its values are secret."""

import re
from collections.abc import Iterator, Mapping

from msgspec import convert
from msgspec.structs import replace

from forgebot.config.settings import AgentSettings, Settings
from forgebot.config.values import Secret
from forgebot_agents.profiles import BUILT_IN, STEERING_PROTOCOLS, ApiKey, Profile

_SOUNDS_SECRET = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)$", re.IGNORECASE)


def profiles(settings: Settings) -> dict[str, Profile]:
    """Return every agent's profile, built in or configured, with its secrets filled in."""
    return BUILT_IN | {name: _profile(name, table) for name, table in settings.agents.items()}


def on_host(settings: Settings, host: str) -> Settings:
    """Return the settings without the agents that a host lacks, whose secrets it must not get."""
    tables = {name: t for name, t in settings.agents.items() if settings.hosts[host].has(name)}
    return settings.model_copy(update={"agents": tables})


def efforts(name: str, table: AgentSettings) -> tuple[str, ...] | None:
    """Return an agent's `Profile.efforts`, without reading its secrets."""
    return _profile(name, table.model_copy(update={"env": {}})).efforts


def _profile(name: str, table: AgentSettings) -> Profile:
    base = BUILT_IN.get(name)
    if base is None or table.protocol not in (None, base.protocol):
        protocol = table.protocol or "command"
        base = Profile(protocol=protocol, command=(), steers=protocol in STEERING_PROTOCOLS)
    given = table.model_dump(include=table.model_fields_set - {"env", "context", "api_keys"})
    fields = {key: tuple(value) if type(value) is list else value for key, value in given.items()}
    keys = tuple(convert(key.model_dump(), ApiKey) for key in table.api_keys)
    return replace(base, **fields, api_keys=keys, env=base.env | revealed(table.env))


def revealed(env: Mapping[str, Secret]) -> dict[str, str]:
    """Read the value of each variable, from the config, a file or the environment."""
    return {name: variable.value for name, variable in env.items()}


def secret_values(*envs: Mapping[str, Secret]) -> Iterator[str]:
    """Yield the values that must be masked.

    A value written in the config is a secret only if its name says so: `CI = "true"` is not.
    """
    for env in envs:
        for name, variable in env.items():
            if not variable.is_inline or _SOUNDS_SECRET.search(name):
                yield variable.value
