"""Says what is wrong with a TOML file in the file's own terms."""

import difflib
import json
import re
from collections.abc import Callable, Collection

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from forgebot.config.settings import Key

Problem = tuple[Key, str]


def spell(key: Key) -> str:
    """Write a key as TOML would, such as `repos."home:a/b".setup[0]`."""

    def piece(part: str | int) -> str:
        if isinstance(part, int):
            return f"[{part}]"
        return "." + (part if re.fullmatch(r"[\w-]+", part) else json.dumps(part))

    return "".join(piece(part) for part in key if part != "[key]").removeprefix(".")


def unknown_key(name: str, known: Collection[str]) -> str:
    """Say that a key is unknown, and name the closest known one, or else all."""
    close = difflib.get_close_matches(name.lower(), known, 1)
    hint = f"did you mean {close[0]}?" if close else f"expected {', '.join(known)}"
    return f"unknown key; {hint}"


def explain(detail: ErrorDetails, table_at: Callable[[Key], type[BaseModel]]) -> Problem:
    """Turn one of pydantic's errors into a key and a plain message.

    The value is never quoted, since it may be a secret.
    """
    key = detail["loc"]
    match detail["type"]:
        case "extra_forbidden":
            return key, unknown_key(str(key[-1]), table_at(key).model_fields)
        case "missing":
            return key, "missing; this key is required"
        case "model_type" | "dict_type":
            return key, "expected a table"
        case "list_type" if key == ("rules",):
            return key, "expected [[rules]], with two brackets, above each rule"
        case "list_type":
            return key, 'expected a list, such as ["a", "b"]'
        case "too_short":
            return key, "expected at least one entry"
    text = detail["msg"].removeprefix("Value error, ")
    return key, re.sub(r"^Input should be (a valid (?=[bsn]))?", _expected, text)


def _expected(found: re.Match[str]) -> str:
    return "expected a " if found[1] else "expected "
