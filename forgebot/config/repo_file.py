"""Parses a repository's `.forgebot.toml`, which is always taken from its default branch. No I/O.

Each feature checks its own table. This module knows only which tables there are.
"""

import difflib
import tomllib
from typing import Any

from forgebot.config.problems import spell
from forgebot.errors import ForgebotError

FILE = ".forgebot.toml"
KNOWN_KEYS = ("instructions", "delivery")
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
    if (value := document.get("instructions")) is None:
        return None
    path = value.strip().removeprefix("./").lstrip("/") if isinstance(value, str) else ""
    if {"", ".", ".."} & set(path.split("/")) or not path.isprintable() or len(path) > 1000:
        raise BadRepoFile('instructions: expected the path of a file, such as "docs/agents.md"')
    return path


def _unknown(key: str) -> str:
    close = difflib.get_close_matches(key[:100].lower(), KNOWN_KEYS, 1)
    hint = f"did you mean {close[0]}?" if close else f"expected {', '.join(KNOWN_KEYS)}"
    return f"{spell((key[:100],))}: unknown key; {hint}"
