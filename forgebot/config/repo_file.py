"""Parses a repository's `.forgebot.toml`, which is always taken from its default branch. No I/O.

A table that only one feature reads is checked by that feature.
"""

import difflib
import tomllib
from dataclasses import dataclass
from typing import Any

import pathspec

from forgebot.config.problems import spell
from forgebot.errors import ForgebotError

FILE = ".forgebot.toml"
DECISIONS = ".forgebot/decisions.md"
"""The team's standing decisions, which every run is given."""
KNOWN_KEYS = ("instructions", "delivery", "review")
"""Every key at the top of the file. A feature that reads a new table adds it here."""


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
    close = difflib.get_close_matches(key[:100].lower(), known, 1)
    hint = f"did you mean {close[0]}?" if close else f"expected {', '.join(known)}"
    return f"{spell((key[:100],))}: unknown key; {hint}"
