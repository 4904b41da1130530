"""Takes the API keys out of a sealed run's launch, and lays out the ports of its loopback."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.structs import replace

from forgebot_agents import environment
from forgebot_agents.network import destinations, providers
from forgebot_agents.network.destinations import Destination
from forgebot_agents.network.providers import LOGIN_HOSTS, VENDORS, Found, Provider
from forgebot_agents.profiles import LOGIN_VARIABLES, Profile
from forgebot_agents.wire import Launch

FIRST_PORT = 61_080
"""Above the ports that Linux hands out, and far from those that projects pick."""
OWN_LOOPBACK = "localhost,127.0.0.1,::1"
_PROXY_VARIABLES = (*environment.PROXIES, *environment.EXEMPTIONS)


def placeholder(variable: str) -> str:
    """Return what a run finds in a variable in place of the key."""
    return f"forgebot-placeholder-for-{variable}"


@dataclass(frozen=True)
class KeyedProvider:
    """A provider whose key the runner holds, and the port at which the run calls it."""

    provider: Provider
    port: int
    keys: Mapping[str, str] = field(repr=False)
    """The real keys, by their placeholders."""

    @property
    def local_url(self) -> str:
        return f"http://127.0.0.1:{self.port}{urlsplit(self.provider.url).path.rstrip('/')}"


@dataclass(frozen=True)
class AgentPlan:
    """What a run may reach while one agent is at work."""

    env: Mapping[str, str] = field(repr=False)
    """The agent's variables as the operator set them, for the host's proxy and certificates."""
    hosts: tuple[Destination, ...] = ()
    keyed: tuple[KeyedProvider, ...] = ()

    @property
    def base_urls(self) -> dict[str, str]:
        return {each.provider.name: each.local_url for each in self.keyed if each.provider.name}


class Plan:
    """A sealed run's launch with placeholders for its keys, and what the runner keeps back."""

    def __init__(self, launch: Launch, base: Mapping[str, str]) -> None:
        self.gateway = destinations.of_url(launch.gateway)
        self.listed = tuple(map(destinations.parse, launch.network))
        self.no_agent = AgentPlan({**base, **launch.env})
        envs = {name: {**base, **launch.env, **p.env} for name, p in launch.agents.items()}
        home = Path(base["HOME"])
        found = {name: providers.find(p, envs[name], home) for name, p in launch.agents.items()}
        hosts = {name: tuple(_hosts(p, found[name])) for name, p in launch.agents.items()}
        taken = {
            each.port for each in itertools.chain([self.gateway], self.listed, *hosts.values())
        }
        ports = (port for port in itertools.count(FIRST_PORT) if port not in taken)
        self.proxy_port = next(ports)
        self.agents = {
            name: AgentPlan(env, hosts[name], tuple(_keyed(found[name].providers, env, ports)))
            for name, env in envs.items()
        }
        known = itertools.chain(VENDORS.values(), *(each.providers for each in found.values()))
        self._key_variables = {name for provider in known for name in provider.variables}
        shared = {name: value for name, value in launch.env.items() if name not in LOGIN_VARIABLES}
        self.launch = replace(
            launch,
            env=self._without_keys(shared) | _proxy_variables(self.proxy_port),
            agents={n: self._sealed(p, self.agents[n]) for n, p in launch.agents.items()},
        )

    def _without_keys(self, env: Mapping[str, str]) -> dict[str, str]:
        return {
            name: placeholder(name) if value and name in self._key_variables else value
            for name, value in env.items()
            if name not in _PROXY_VARIABLES
        }

    def _sealed(self, profile: Profile, plan: AgentPlan) -> Profile:
        """Give a profile its placeholders, and the variables that lead the agent to the relay."""
        kind, env = profile.dialect or profile.protocol, self._without_keys(profile.env)
        env |= {
            n: plan.env[n] for n, own in LOGIN_VARIABLES.items() if own == kind and n in plan.env
        }
        for each in plan.keyed:
            if variable := each.provider.url_variable:
                env[variable] = each.local_url
        if kind == "codex" and "openai" in plan.base_urls and not plan.env.get("OPENAI_API_KEY"):
            env["OPENAI_API_KEY"] = placeholder("CODEX_API_KEY")  # The one that its driver names.
        if kind == "opencode" and plan.base_urls:
            moved = {name: {"options": {"baseURL": url}} for name, url in plan.base_urls.items()}
            config = providers.parse_json(plan.env.get("OPENCODE_CONFIG_CONTENT", ""))
            env["OPENCODE_CONFIG_CONTENT"] = json.dumps(
                providers.merged(config, {"provider": moved})
            )
        return replace(profile, env=env)


def _hosts(profile: Profile, found: Found) -> Iterator[Destination]:
    yield from map(destinations.parse, profile.network)
    for name in found.logins:
        yield from (Destination(host, 443) for host in LOGIN_HOSTS.get(name, ()))
    for provider in found.providers:
        with suppress(ValueError):  # The agent says best what is wrong with its own setting.
            yield destinations.of_url(provider.url)


def _keyed(
    found: Iterable[Provider], env: Mapping[str, str], ports: Iterator[int]
) -> Iterator[KeyedProvider]:
    for provider in found:
        keys = {
            placeholder(name): env[name].strip() for name in provider.variables if env.get(name)
        }
        with suppress(ValueError):
            if keys and destinations.of_url(provider.url):
                yield KeyedProvider(provider, next(ports), keys)


def _proxy_variables(port: int) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    return {
        **dict.fromkeys((*environment.PROXIES, "FORGEBOT_PROXY"), url),
        **dict.fromkeys(environment.EXEMPTIONS, OWN_LOOPBACK),
        "NODE_USE_ENV_PROXY": "1",
    }
