"""Checks that rules and sources agree with the rest of the config."""

from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from forgebot.config.rules import Rule
from forgebot.config.settings import Key, Settings
from forgebot.errors import ConfigError
from forgebot_agents.profiles import BUILT_IN

WILDCARD_TYPES = (
    *(
        f"{kind}.{act}"
        for kind in ("issue", "pull_request")
        for act in ("opened", "labelled", "assigned", "closed")
    ),
    "check.failed",
)
"""The forge's events that a wildcard covers. A later type must not set off an existing rule."""
FORGE_TYPES = (
    *WILDCARD_TYPES,
    "issue.unassigned",
    *(f"pull_request.{act}" for act in ("unassigned", "review_requested", "ready", "pushed")),
)
OWN_SOURCES = ("cron", "operator")


def problems(settings: Settings) -> Iterator[tuple[Key, str]]:
    """Yield each key of a rule or source that clashes with something or names nothing."""
    for name in settings.sources:
        if name in (*settings.forges, *OWN_SOURCES):
            yield ("sources", name), "a forge has this name, or it is reserved"
    names: set[str] = set()
    for index, rule in enumerate(settings.rules):
        if rule.command and rule.name in (*settings.forges, *settings.sources, *OWN_SOURCES):
            yield ("rules", index, "name"), "a command's rule is a source, and one has this name"
        if rule.name in names:
            yield ("rules", index, "name"), "an earlier rule has this name"
        names.add(rule.name)
        for key, text in (*_when(settings, rule), *_repo(settings, rule), *_names(settings, rule)):
            yield ("rules", index, *key), text


def shared_tokens(settings: Settings) -> Iterator[tuple[Key, str]]:
    """Find sources that share a token, which is all that tells where an event is from."""
    holders: dict[str, Key] = {}
    for key, secret in settings.secrets():
        with suppress(ConfigError):
            if key[0] in ("server", "sources"):
                other = holders.setdefault(secret.value, key)
                if other != key and key[0] == "sources":
                    yield key, f"the same as {'.'.join(map(str, other))}; expected one of its own"


def _when(settings: Settings, rule: Rule) -> Iterator[tuple[Key, str]]:
    when, known = rule.when, settings.source_names()
    if when.source and when.source not in known:
        yield ("when", "source"), f"unknown source {when.source!r}; expected {', '.join(known)}"
    elif when.source in settings.forges:
        for pattern in when.types:
            is_covered = any(fnmatchcase(kind, pattern) for kind in WILDCARD_TYPES)
            if not (is_covered or pattern in FORGE_TYPES):
                expected = ", ".join(FORGE_TYPES)
                yield ("when", "types"), f"a forge has no {pattern!r}; expected {expected}"
    elif when.labels or when.assignees:
        yield ("when",), "labels and assignees go only with a forge as the source"
    elif not when.source and (of_forges := [kind for kind in when.types if kind in WILDCARD_TYPES]):
        yield ("when", "source"), f"missing; name the forge whose {of_forges[0]} this is for"


def _repo(settings: Settings, rule: Rule) -> Iterator[tuple[Key, str]]:
    if not settings.has_repo(rule):
        if rule.skill:
            yield ("repo",), 'missing; name the repository of the skill, as "forge:owner/name"'
        return
    forge, name = settings.repo_of(rule)
    is_glob = any(sign in forge + name for sign in "*?")
    if rule.when.source in settings.forges:
        if not fnmatchcase(rule.when.source, forge):
            yield ("repo",), f"expected a repository on {rule.when.source}, the rule's source"
    elif forge not in settings.forges:
        yield ("repo",), f'expected "FORGE:{name}", with one of {", ".join(settings.forges)}'
    elif is_glob:
        yield ("repo",), "expected one repository; a wildcard can only filter a forge's events"
    allowed = settings.forges[forge].allowed_repos if forge in settings.forges else ["*"]
    if not (is_glob or any(fnmatchcase(name, glob) for glob in allowed)):
        yield ("repo",), f"it is not in forges.{forge}.allowed_repos"


def _names(settings: Settings, rule: Rule) -> Iterator[tuple[Key, str]]:
    for field, kind, given, known in (
        ("agent", "agent", [rule.agent], [*(BUILT_IN | settings.agents)]),
        ("channels", "channel", rule.channels or [], [*settings.channels]),
        ("emits", "source", [rule.emits], [*settings.sources]),
    ):
        for name in given:
            if name and name not in known:
                expected = ", ".join(known) or f"a [{kind}s.{name}] table"
                yield (field,), f"unknown {kind} {name!r}; expected {expected}"
