"""Finds out where an agent's model is, and which of its variables are API keys.

It reads the operator's settings in the account's own home, which no sealed run can write.
"""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from forgebot_agents.drivers.fields import Fields
from forgebot_agents.profiles import Profile


class Provider(NamedTuple):
    """A model API that an agent may call."""

    name: str
    """What the agent's settings call it, or empty if it is known only by a variable."""
    url: str
    variables: tuple[str, ...] = ()
    """The variables that may hold its key."""
    url_variable: str = ""
    """The variable that tells the agent of another base URL."""
    header: str = ""
    routes: tuple[str, ...] = ()


VENDORS = {
    vendor.name: vendor
    for vendor in (
        Provider(
            "anthropic",
            "https://api.anthropic.com",
            ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
            "ANTHROPIC_BASE_URL",
        ),
        Provider(
            "openai",
            "https://api.openai.com/v1",
            ("OPENAI_API_KEY", "CODEX_API_KEY"),
            "OPENAI_BASE_URL",
        ),
        Provider(
            "google",
            "https://generativelanguage.googleapis.com",
            ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
            "GOOGLE_GEMINI_BASE_URL",
        ),
        Provider("openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
        Provider("groq", "https://api.groq.com/openai/v1", ("GROQ_API_KEY",)),
        Provider("xai", "https://api.x.ai/v1", ("XAI_API_KEY",)),
        Provider("deepseek", "https://api.deepseek.com", ("DEEPSEEK_API_KEY",)),
    )
}
LOGIN_HOSTS = {
    "anthropic": ("api.anthropic.com", "platform.claude.com", "console.anthropic.com"),
    "openai": ("api.openai.com", "chatgpt.com", "auth.openai.com"),
    "openai-codex": ("chatgpt.com", "auth.openai.com"),
    "google": (
        "generativelanguage.googleapis.com",
        "cloudcode-pa.googleapis.com",
        "oauth2.googleapis.com",
    ),
    "openrouter": ("openrouter.ai",),
    "groq": ("api.groq.com",),
    "xai": ("api.x.ai", "auth.x.ai"),
    "deepseek": ("api.deepseek.com",),
    "opencode": ("opencode.ai",),
}
"""Where a stored login is used and refreshed, by the provider's name."""
_BASE_URL = re.compile(r"\w+_(BASE_URL|API_BASE)")
_STRING_OR_EXTRA = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/|,(?=\s*[}\]])', re.DOTALL)


class Found(NamedTuple):
    """What one agent needs of the network."""

    providers: list[Provider]
    logins: list[str]
    """The providers for which it has a stored login."""


class _Account(NamedTuple):
    """One agent's profile, environment and own folders."""

    profile: Profile
    env: Mapping[str, str]
    folders: list[Path]

    @property
    def login(self) -> Fields:
        assert self.profile.built_in
        return _json(self.folders[0] / self.profile.built_in.state_folders[0].login)

    def vendor(self, name: str, url: str = "") -> Provider:
        """Return a vendor's API, at the base URL that the settings or the environment give."""
        vendor = VENDORS[name]
        return vendor._replace(url=url or self.env.get(vendor.url_variable) or vendor.url)

    def in_use(self, vendor: Provider) -> bool:
        """Tell whether the operator has given a vendor a key or another base URL."""
        is_moved = vendor.url != VENDORS[vendor.name].url
        return is_moved or any(map(self.env.get, vendor.variables))


def find(profile: Profile, env: Mapping[str, str], home: Path) -> Found:
    """List an agent's providers and logins. A file that cannot be read adds none."""
    folders = profile.built_in.state_folders if profile.built_in else ()
    account = _Account(profile, env, [folder.locate(home, env) for folder in folders])
    usual, logins = _READERS.get(profile.dialect or profile.protocol, _any_program)(account)
    described = [
        Provider(key.provider, key.url, (key.variable,), key.url_variable, key.header, key.routes)
        for key in profile.api_keys
    ]
    taken = {key.variable for key in profile.api_keys}
    providers = [*described, *(each for each in usual if taken.isdisjoint(each.variables))]
    known = {each.url_variable for each in providers}
    others = (name for name in profile.env if _BASE_URL.fullmatch(name) and name not in known)
    return Found([*providers, *(Provider("", env[name]) for name in others)], logins)


def _one_vendor(account: _Account, vendor: Provider, has_login: bool) -> Found:
    # With neither a key nor a base URL, the login may be where we cannot see it.
    return Found([vendor], [vendor.name] if has_login or not account.in_use(vendor) else [])


def _claude(account: _Account) -> Found:
    url = _json(account.folders[0] / "settings.json")["env"]["ANTHROPIC_BASE_URL"].text
    return _one_vendor(account, account.vendor("anthropic", url), bool(account.login))


def _gemini(account: _Account) -> Found:
    saved = re.search(r"^GOOGLE_GEMINI_BASE_URL=[\"']?([^\s\"']+)", _dot_env(account), re.MULTILINE)
    url = account.env.get("GOOGLE_GEMINI_BASE_URL") or (saved[1] if saved else "")
    return _one_vendor(account, account.vendor("google", url), bool(account.login))


def _dot_env(account: _Account) -> str:
    return _text(account.folders[0] / ".env")


def _codex(account: _Account) -> Found:
    config = _toml(_text(account.folders[0] / "config.toml"))
    for option, value in pairwise(account.profile.command):
        if option in ("-c", "--config"):
            key, _, text = value.partition("=")
            config = merged(config, _toml(value) or _toml(f"{key}={json.dumps(text)}"))
    settings, has_login = Fields(config), bool(account.login)
    own = [
        Provider(name, table["base_url"].text, tuple(filter(None, [table["env_key"].text])))
        for name, table in _items(settings["model_providers"])
    ]
    vendor = account.vendor("openai", settings["openai_base_url"].text)
    if settings["model_provider"].text not in ("", "openai"):
        return Found(own, ["openai"] if has_login else [])
    # A stored login comes first, as it does outside the seal.
    found = _one_vendor(account, vendor._replace(variables=()) if has_login else vendor, has_login)
    return found._replace(providers=[*own, *found.providers])


def _pi(account: _Account) -> Found:
    own = {
        name: (table["baseUrl"].text, _named(r"\$\{?(\w+)\}?", table["apiKey"].text))
        for name, table in _items(_json(account.folders[0] / "models.json")["providers"])
    }
    return _many_vendors(account, own, {"google": "/v1beta"})


def _opencode(account: _Account) -> Found:
    files = [account.folders[1] / n for n in ("config.json", "opencode.json", "opencode.jsonc")]
    files += map(Path, filter(None, [account.env.get("OPENCODE_CONFIG")]))
    config: dict[str, Any] = {}
    for text in (*map(_text, files), account.env.get("OPENCODE_CONFIG_CONTENT", "")):
        config = merged(config, parse_json(text))
    own = {}
    for name, table in _items(Fields(config)["provider"]):
        url = table["options"]["baseURL"].text or table["api"].text
        url = re.sub(r"\{env:(\w+)\}", lambda found: account.env.get(found[1], ""), url)
        variables = _named(r"\{env:(\w+)\}", table["options"]["apiKey"].text)
        own[name] = url, variables or tuple(each.text for each in table["env"])
    found = _many_vendors(account, own, {"anthropic": "/v1", "google": "/v1beta"})
    # With nothing else it uses its maker's free models.
    return found if any(found) else Found([], ["opencode"])


def _many_vendors(
    account: _Account, own: Mapping[str, tuple[str, tuple[str, ...]]], versions: Mapping[str, str]
) -> Found:
    """Combine the vendors with the base URLs and key variables of an agent's own settings.

    `versions` is what this agent's base URL for a vendor has on top of ours.
    """
    logins = [name for name, _ in _items(account.login)]
    logins += ["anthropic"] if account.env.get("ANTHROPIC_OAUTH_TOKEN") else []
    providers = [Provider(name, *given) for name, given in own.items() if name not in VENDORS]
    for name, vendor in VENDORS.items():
        url, variables = own.get(name, ("", ()))
        variables = () if name in logins else variables or vendor.variables
        if url or any(map(account.env.get, variables)):
            providers.append(Provider(name, url or vendor.url + versions.get(name, ""), variables))
    return Found(providers, logins)


def _any_program(account: _Account) -> Found:
    """Assume that an unknown agent reads the variables of the vendors' own libraries."""
    vendors = (account.vendor(name) for name in VENDORS if VENDORS[name].url_variable)
    return Found(list(filter(account.in_use, vendors)), [])


_READERS: dict[str, Callable[[_Account], Found]] = {
    "claude": _claude,
    "codex": _codex,
    "pi": _pi,
    "opencode": _opencode,
    "gemini": _gemini,
}


def merged(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """Lay one tree of settings over another."""
    result = dict(first)
    for key, value in second.items():
        are_tables = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if are_tables else value
    return result


def parse_json(text: str) -> dict[str, Any]:
    """Read a JSON object that may have comments and trailing commas. Anything else is empty."""
    for _ in range(2):  # A comma is seen to be trailing only once the comment after it has gone.
        text = _STRING_OR_EXTRA.sub(lambda found: found[1] or "", text)
    return dict((Fields.parse(text) or Fields({})).raw)


def _named(pattern: str, text: str) -> tuple[str, ...]:
    return found.groups() if (found := re.fullmatch(pattern, text)) else ()


def _items(table: Fields) -> Iterator[tuple[str, Fields]]:
    return ((name, table[name]) for name in (table.raw if isinstance(table.raw, dict) else ()))


def _text(path: Path) -> str:
    with suppress(OSError):
        if os.path.isfile(path):
            return path.read_text("utf-8-sig", errors="replace")
    return ""


def _json(path: Path) -> Fields:
    return Fields(parse_json(_text(path)))


def _toml(text: str) -> dict[str, Any]:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text)
    return {}
