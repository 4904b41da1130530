"""Reads the file, and says everything that is wrong with it in the file's own terms."""

import os
import re
import tomllib
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from forgebot.config import agents, rule_checks
from forgebot.config import settings as shape
from forgebot.config.hosts import HostSettings
from forgebot.config.problems import Problem, explain, spell
from forgebot.config.rules import EventMap, Rule, Signature, SourceSettings, When
from forgebot.config.settings import Key, Settings
from forgebot.errors import ConfigError, ForgebotError
from forgebot.shell_advice import in_container
from forgebot_agents.profiles import BUILT_IN, PROTOCOLS

SYSTEM_CONFIG = Path("/etc/forgebot/forgebot.toml")

_TABLES: dict[str | int, type[BaseModel]] = {
    "server": shape.ServerSettings,
    "forges": shape.ForgeSettings,
    "runs": shape.Policy,
    "repos": shape.Policy,
    "hosts": HostSettings,
    "channels": shape.ChannelSettings,
    "sources": SourceSettings,
    "rules": Rule,
    "upkeep": shape.UpkeepSettings,
    "agents": shape.AgentSettings,
}
_INNER_TABLES: dict[Key, type[BaseModel]] = {
    ("rules", "when"): When,
    ("sources", "map"): EventMap,
    ("sources", "signature"): Signature,
}
_FORGE_BOT_KEYS = {"bind", "agent_sequence", "forgejo", "policy", "session", "poller", "capacity"}


def default_path() -> Path:
    if named := os.environ.get("FORGEBOT_CONFIG"):
        return Path(named)
    here = Path("forgebot.toml")
    return here if here.exists() else SYSTEM_CONFIG


def load(path: Path, *, with_secrets: bool = True) -> Settings:
    """Read and check the config, or raise a `ConfigError` that lists every problem.

    Without `with_secrets`, a secret that cannot be read is an error only once it is used.
    """
    return _checked(_parse(path), path, path, with_secrets=with_secrets)


def load_draft(draft: Path, config: Path) -> Settings:
    """Check a draft as if it had replaced the config.

    A draft of only rules, sources and channels is added to the config instead.
    """
    if not draft.exists():
        raise ConfigError(f"{draft}: no such file")
    document = _parse(draft)
    if document and document.keys() <= {"rules", "sources", "channels"}:
        document = _added(document, _parse(config))
    return _checked(document, draft, config if config.exists() else draft, with_secrets=True)


def load_extended(config: Path, more: str) -> Settings:
    """Check the config as if this text had been appended to it."""
    return _checked(_parse(config, more), config, config, with_secrets=True)


def _added(draft: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """Merge a draft's tables into a config, replacing those of the same name."""

    def name_of(rule: object) -> str:
        return str(rule.get("name") if isinstance(rule, dict) else "").strip().lower()

    both = config | draft
    for section in draft.keys() & config.keys():
        match draft[section], config[section]:
            case dict(new), dict(old):
                both[section] = old | new
            case list(new), list(old):
                # The draft's come first, so that an error counts them as its author does.
                names = set(map(name_of, new))
                both[section] = [*new, *(rule for rule in old if name_of(rule) not in names)]
    return both


def _checked(document: dict[str, Any], path: Path, home: Path, *, with_secrets: bool) -> Settings:
    theirs = sorted(_FORGE_BOT_KEYS & document.keys())
    # One such key beside our own `[forges]` may be a slip, which gets the usual hint.
    if len(theirs) > 1 or (theirs and "forges" not in document):
        raise ConfigError(
            f"{path}: these keys are from a config for forge-bot: {', '.join(theirs)}. "
            "The manual's docs/guides/migrating.md has a table that gives ours for each."
        )
    try:
        settings = Settings.model_validate(document, context={"path": home.absolute()})
    except ValidationError as error:
        problems = [explain(detail, _table_at) for detail in error.errors()]
    else:
        problems = [*_clashes(document), *_broken_references(settings)]
        problems += rule_checks.problems(settings)
        if with_secrets:
            problems += rule_checks.shared_tokens(settings)
            problems += list(_unusable_secrets(settings)) or _unusable_addresses(settings)
    if problems:
        raise ConfigError("\n".join(f"{path}: {spell(key)}: {text}" for key, text in problems))
    return settings


def _parse(path: Path, more: str = "") -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig") + more)
    except FileNotFoundError:
        advice = "Name your config with -c FILE."
        if in_container() and path == SYSTEM_CONFIG:
            advice = "Run `docker compose run --rm forgebot init` first."
        raise ConfigError(f"{path}: no such file. {advice}") from None
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from None


def _table_at(key: Key) -> type[BaseModel]:
    """Return the model of the table that holds a key, to suggest its known keys."""
    table = _TABLES[key[0]] if len(key) > 1 else Settings
    return _INNER_TABLES.get((key[0], key[2]), table) if len(key) > 3 else table


def _clashes(document: dict[str, Any]) -> Iterator[Problem]:
    """Find tables whose names differ only in letter case."""
    for section in ("forges", "hosts", "agents", "repos", "channels", "sources"):
        seen: dict[str, str] = {}
        for name in document.get(section, {}):
            if (other := seen.setdefault(name.strip().lower(), name)) != name:
                yield (section, name), f"the same name as {other}, since letter case does not count"


def _broken_references(settings: Settings) -> Iterator[Problem]:
    if settings.server.listen == settings.server.internal_listen:
        yield ("server", "internal_listen"), "expected another address than listen"
    yield from _incomplete_agents(settings)
    policies: list[tuple[Key, shape.Policy]] = [(("runs",), settings.runs)]
    for selector, policy in settings.repos.items():
        policies.append((("repos", selector), policy))
        if not any(fnmatchcase(forge, selector.partition(":")[0]) for forge in settings.forges):
            yield ("repos", selector), f"unknown forge; expected {' or '.join(settings.forges)}"
    agents = BUILT_IN | settings.agents
    for key, policy in policies:
        yield from _unknown((*key, "sequence"), "agent", policy.sequence, agents)
        yield from _unknown((*key, "hosts"), "host", policy.hosts, settings.hosts)
    for name, host in settings.hosts.items():
        yield from _unknown(("hosts", name, "agents"), "agent", host.agents, agents)


def _unknown(key: Key, kind: str, names: list[str], known: Collection[str]) -> Iterator[Problem]:
    for name in names:
        if name not in known:
            yield key, f"unknown {kind} {name!r}; expected {', '.join(known)}"


def _incomplete_agents(settings: Settings) -> Iterator[Problem]:
    for name, table in settings.agents.items():
        built_in = BUILT_IN.get(name)
        is_new = built_in is None or table.protocol not in (None, built_in.protocol)
        for field in ("protocol", "command"):
            if is_new and not getattr(table, field):
                yield ("agents", name, field), "missing; an agent that is not built in needs it"
        if table.protocol == "terminal" and not table.ready_pattern:
            yield ("agents", name, "ready_pattern"), "missing; the terminal protocol needs it"
        levels = agents.efforts(name, table)
        if table.effort is not None and levels is not None and table.effort not in levels:
            expected = f"expected one of {', '.join(levels)}"
            yield ("agents", name, "effort"), expected if levels else "this agent takes none"
        if table.protocol and table.protocol not in PROTOCOLS:
            known = [*PROTOCOLS, *entry_points(group="forgebot.drivers").names]
            if table.protocol not in known:
                yield ("agents", name, "protocol"), f"expected one of {', '.join(known)}"


def _unusable_secrets(settings: Settings) -> Iterator[Problem]:
    for key, secret in settings.secrets():
        try:
            is_one_word = re.fullmatch(r"[!-~]+", secret.value)
        except ConfigError as error:
            yield key, str(error)
        else:
            if str(key[-1]).endswith("token") and "env" not in key and not is_one_word:
                yield key, "expected only the token: one word of ASCII, on one line"


def _unusable_addresses(settings: Settings) -> Iterator[Problem]:
    if url := settings.server.database_url:
        from forgebot.store.database import postgres_at

        try:
            postgres_at(url.value)
        except ForgebotError as error:
            yield ("server", "database_url"), str(error)
    for name, host in settings.hosts.items():
        if host.key:
            import asyncssh

            try:
                asyncssh.import_private_key(host.key.value)
            except ValueError:
                yield ("hosts", name, "key"), "expected a private SSH key with no passphrase"
    for name, table in settings.channels.items():
        from forgebot.channels.client import ChannelClient

        try:
            ChannelClient(table.url.value)
        except ConfigError as error:
            yield ("channels", name, "url"), str(error)
