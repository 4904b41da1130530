"""Parses a repository's `.forgebot.toml`, which is always taken from its default branch. No I/O.

A table that only one feature reads is checked by that feature.
"""

import json
import shlex
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pathspec

from forgebot.config.problems import spell, unknown_key
from forgebot.errors import ForgebotError
from forgebot_agents import wire

FILE = ".forgebot.toml"
DECISIONS = ".forgebot/decisions.md"
"""The team's standing decisions, which every run is given."""
KNOWN_KEYS = ("instructions", "delivery", "environment", "review")
"""Every key at the top of the file. A feature that reads a new table adds it here."""
USUAL_INPUTS = """
    uv.lock poetry.lock pdm.lock Pipfile Pipfile.lock pyproject.toml setup.py setup.cfg
    *requirements*.txt requirements/*.txt constraints*.txt .python-version
    package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml pnpm-workspace.yaml
    yarn.lock .yarnrc.yml bun.lock bun.lockb .npmrc .nvmrc
    Cargo.toml Cargo.lock rust-toolchain.toml go.mod go.sum go.work
    Gemfile Gemfile.lock composer.json composer.lock mix.exs mix.lock pom.xml *.gradle *.gradle.kts
"""
"""The lock files and manifests that count, in any folder, unless a table has `inputs`."""
_ENVIRONMENT_KEYS = ("setup", "inputs", "path", "services", "timeout_minutes")
_SERVICE = '["make", "worker"] or { command = ["redis-server"], port = 6379 }'


class BadRepoFile(ForgebotError):
    """Raised with a message that tells the repository's people what to mend."""


def decode(content: bytes) -> str:
    """Return the text of a file from a repository, the same however an editor saved it."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    # UTF-16 without its mark can be valid UTF-8, with a zero after every letter.
    if "\0" in text:
        raise BadRepoFile("It is not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n")


def parse(content: bytes) -> tuple[dict[str, Any], list[str]]:
    """Return the known keys with their values, and a line of complaint for each unknown key."""
    if len(content) > wire.MAX_REPO_FILE:
        raise BadRepoFile("It is larger than 1 MiB.")
    try:
        document = tomllib.loads(decode(content))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadRepoFile(f"It is not valid TOML: {error}") from None
    known = {key: value for key, value in document.items() if key in KNOWN_KEYS}
    problems = [_unknown(key) for key in document if key not in known]
    # In TOML, a key that is added at the end of the file belongs to the last table.
    for name, table in known.items():
        if isinstance(table, dict) and table.pop("instructions", None) is not None:
            problems.append(f"{name}.instructions: expected above the first table")
    return known, problems


def instructions_path(document: dict[str, Any]) -> str | None:
    """Return the path of the file that `instructions` names, if the key is set."""
    return _path(document.get("instructions"), "instructions", "docs/agents.md")


@dataclass(frozen=True)
class ReviewSettings:
    """The `[review]` table."""

    points: str | None = None
    """The path of a file that says what reviewers should check."""
    ignore: tuple[str, ...] = ()
    """Patterns, as in `.gitignore`, of files that are not reviewed."""


def review_settings(document: dict[str, Any]) -> ReviewSettings:
    """Check and return the `[review]` table. `points` defaults to `delivery.review_points`."""
    table, delivery = document.get("review", {}), document.get("delivery")
    if not isinstance(table, dict):
        raise BadRepoFile("review: expected a table")
    if unknown := table.keys() - {"points", "ignore"}:
        raise BadRepoFile(f"review.{_unknown(min(unknown), ('points', 'ignore'))}")
    ignore = table.get("ignore", [])
    if not (isinstance(ignore, list) and len(ignore) <= 1000 and all(map(_is_pattern, ignore))):
        raise BadRepoFile('review.ignore: expected up to 1,000 patterns, such as ["vendor/**"]')
    older = delivery.get("review_points") if isinstance(delivery, dict) else None
    points = _path(table.get("points", older or None), "review.points", "docs/review.md")
    return ReviewSettings(points, tuple(each.strip().removeprefix("./") for each in ignore))


def environment(document: dict[str, Any]) -> wire.Environment | None:
    """Check and return the `[environment]` table, if there is one."""
    if (table := document.get("environment")) is None:
        return None
    if not isinstance(table, dict):
        raise BadRepoFile("environment: expected a table, which begins with [environment]")
    if unknown := table.keys() - set(_ENVIRONMENT_KEYS):
        raise BadRepoFile(f"environment.{_unknown(min(unknown), _ENVIRONMENT_KEYS)}")

    def items(key: str, most: int, what: str, example: str) -> list[tuple[str, Any]]:
        value = table.get(key, [])
        if not isinstance(value, list) or len(value) > most:
            expected = f"a list of up to {most} {what}, such as [{example}]"
            raise BadRepoFile(f"environment.{key}: expected {expected}")
        return [(f"environment.{key}[{number}]", each) for number, each in enumerate(value)]

    minutes = table.get("timeout_minutes", 20)
    if type(minutes) not in (int, float) or not 0 < minutes <= 1440:
        raise BadRepoFile("environment.timeout_minutes: expected a number above 0, up to 1440")
    setup = tuple(_command(*each) for each in items("setup", 50, "commands", '["uv", "sync"]'))
    inputs = tuple(_glob(*each) for each in items("inputs", 200, "globs", '"uv.lock"'))
    path = tuple(_folder(*each) for each in items("path", 50, "folders", '".venv/bin"'))
    services = [_service(*each) for each in items("services", 20, "services", '["make", "worker"]')]
    ports = [each.port for each in services if each.port]
    if shared := next((port for port in ports if ports.count(port) > 1), None):
        raise BadRepoFile(f"environment.services: expected one service for port {shared}")
    return wire.Environment(
        setup=setup,
        inputs=inputs if "inputs" in table else tuple(f"**/{n}" for n in USUAL_INPUTS.split()),
        path=path,
        services=tuple(services),
        timeout_seconds=minutes * 60,
    )


def _command(key: str, value: object) -> tuple[str, ...]:
    words = value if isinstance(value, list) else []
    if not (words and words[0] and all(isinstance(w, str) and "\0" not in w for w in words)):
        raise BadRepoFile(
            f'{key}: expected a program and its arguments as a list of strings, such as ["uv", '
            '"sync"]. Each command is a list of its own'
        )
    if " " in words[0] and "/" not in words[0].split(" ")[0]:
        example = ["uv", "sync"]
        with suppress(ValueError):
            example = shlex.split(words[0][:200]) or example
        raise BadRepoFile(f"{key}: expected each word apart, such as {json.dumps(example)}")
    if {"&&", "||"} & set(words):
        expected = 'one command. For a shell, write ["sh", "-c", "one && two"]'
        raise BadRepoFile(f"{key}: expected {expected}")
    if sum(map(len, words)) > 20_000:
        raise BadRepoFile(f"{key}: expected up to 20,000 characters")
    return tuple(words)


def _service(key: str, value: object) -> wire.Service:
    if isinstance(value, list):
        return wire.Service(_command(key, value))
    if not isinstance(value, dict):
        raise BadRepoFile(f"{key}: expected {_SERVICE}")
    if unknown := value.keys() - {"command", "port"}:
        raise BadRepoFile(f"{key}.{_unknown(min(unknown), ('command', 'port'))}")
    port = value.get("port")
    if port is not None and not (type(port) is int and 0 < port < 65536):
        raise BadRepoFile(f"{key}.port: expected a number from 1 to 65535, without quotes")
    return wire.Service(_command(f"{key}.command", value.get("command")), port)


def _glob(key: str, value: object) -> str:
    given = value.strip().rstrip("/") if isinstance(value, str) else ""
    if given.startswith("!") or "{" in given:
        raise BadRepoFile(f"{key}: expected a glob with only *, **, ? and [...]")
    return _path(given, key, "**/package.json") or ""


def _folder(key: str, value: object) -> str:
    path = value.strip() if isinstance(value, str) else ""
    if not (0 < len(path) <= 1000 and path.isprintable()) or set(":$") & set(path):
        raise BadRepoFile(f'{key}: expected one folder, such as ".venv/bin" or "~/go/bin"')
    return path


def _is_pattern(value: object) -> bool:
    if not isinstance(value, str) or "\\" in value:
        return False
    try:
        pathspec.GitIgnoreSpec.from_lines([value.strip()])
    except ValueError:
        return False
    return True


def _path(value: object, key: str, example: str) -> str | None:
    if value is None:
        return None
    path = value.strip().removeprefix("./").lstrip("/") if isinstance(value, str) else ""
    if {"", ".", ".."} & set(path.split("/")) or not path.isprintable() or len(path) > 1000:
        raise BadRepoFile(f'{key}: expected the path of a file, such as "{example}"')
    return path


def _unknown(key: str, known: tuple[str, ...] = KNOWN_KEYS) -> str:
    return f"{spell((key[:100],))}: {unknown_key(key[:100], known)}"
