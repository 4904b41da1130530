"""Reads a repository's paths and globs, and tells whether two can name the same file. No I/O."""

import re
import sys
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TypeVar

from forgebot.features.rooms.results import RoomError, brief

T = TypeVar("T")
Characters = tuple[tuple[int, int], ...]
"""Ranges of code points, with both ends included."""

MOST_ALTERNATIVES = 32
MOST_STEPS = 500_000
_ANY: Characters = ((0, sys.maxunicode),)
_OUTSIDE = re.compile(r"/|~(?:/|$)|[A-Za-z]:/")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_TOKEN = re.compile(r"\[[!^]?+[^\]]+\]|\*+|.", re.DOTALL)
_BARE_NAME = re.compile(r"(?:[^*?]*/)?\.?[^*?./]+")
_WILD = re.compile(r"[*?\[]")


def tidy(given: str) -> str:
    """Check a pattern and give it its one spelling. A folder's trailing slash becomes `/**`."""
    text = unicodedata.normalize("NFC", given.strip()).replace("\\", "/")
    if not text or any(unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp") for each in text):
        raise _bad(given, "is empty, or has a control character")
    parts = [part for part in text.split("/") if part not in ("", ".")]
    pattern = "/".join([*parts, "**"] if text.endswith("/") or not parts else parts)
    for each in (text, *_alternatives(pattern)):
        if _OUTSIDE.match(each) or ".." in each.split("/"):
            raise _bad(given, "is outside the repository")
    return pattern


def _bad(given: str, why: str) -> RoomError:
    advice = "Give a path from the repository's top folder, such as src/app.py or docs/**."
    return RoomError("bad_path", f'"{brief(given)}" {why}.', advice)


@lru_cache(maxsize=4096)
def _alternatives(pattern: str) -> tuple[str, ...]:
    """Expand a pattern's braces."""
    done, pending = [], [pattern]
    while pending:
        text = pending.pop()
        if found := _BRACES.search(text):
            before, after = text[: found.start()], text[found.end() :]
            pending += [f"{before}{choice}{after}" for choice in found[1].split(",")]
        else:
            done.append(text)
        if len(done) + len(pending) > MOST_ALTERNATIVES:
            raise _bad(pattern, f"has more than {MOST_ALTERNATIVES} alternatives in braces")
    return tuple(done)


@lru_cache(maxsize=4096)
def _segments(pattern: str) -> tuple[str | None, ...]:
    """Split a pattern at its slashes. None stands for any number of folders."""
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    if parts[-1:] == ["**"]:
        parts.append("*")
    return tuple(None if part == "**" else part for part in parts)


@lru_cache(maxsize=4096)
def _readings(segment: str) -> tuple[tuple[Characters | None, ...], ...]:
    """List the ways to read a segment. Brackets are also literal, for folders like `[id]`."""
    as_glob = tuple(map(_characters, _TOKEN.findall(segment)))
    is_name = "[" in segment and None not in as_glob
    return (as_glob, tuple(map(_characters, segment))) if is_name else (as_glob,)


def _characters(token: str) -> Characters | None:
    """Return the characters that one token of a glob matches, or None for a star."""
    if token[0] == "*":
        return None
    if len(token) == 1:
        return _ANY if token == "?" else ((ord(token), ord(token)),)
    is_negated = token[1] in "!^"
    pairs = re.findall(r"(.)(?:-(.))?", token[1 + is_negated : -1])
    ranges = sorted((ord(low), ord(high or low)) for low, high in pairs if low <= (high or low))
    if not is_negated:
        return tuple(ranges)
    gaps, start = [], 0
    for low, high in (*ranges, (sys.maxunicode + 1, 0)):
        gaps += [(start, low - 1)] if start < low else []
        start = max(start, high + 1)
    return tuple(gaps)


def _is_under(folder: str, other: str) -> bool:
    return other.startswith(f"{folder}/") and "*" not in folder and "?" not in folder


@lru_cache(maxsize=4096)
def _meanings(pattern: str) -> tuple[str, ...]:
    """List the globs that a pattern may mean. A name with no extension may be a whole folder."""
    found = _alternatives(pattern)
    folders = (each for each in found if _BARE_NAME.fullmatch(each))
    return (*found, *(f"{each}/**" for each in folders))


class Matcher:
    """Compares patterns within one bound on its total work, since the database waits for it."""

    def __init__(self, steps: float = MOST_STEPS) -> None:
        self._steps = steps

    def overlap(self, first: str, second: str) -> bool:
        """Tell whether some file could match both patterns."""
        return any(
            _is_under(a, b)
            or _is_under(b, a)
            or self._meet(_segments(a), _segments(b), self._names_meet)
            for a in _meanings(first)
            for b in _meanings(second)
        )

    def covers(self, pattern: str, path: str) -> bool:
        """Tell whether a pattern matches a real path, in which no character is special."""
        path = unicodedata.normalize("NFC", path)
        return path == pattern or any(
            _is_under(each, path) or self._meet(_segments(each), path.split("/"), self._name_fits)
            for each in _alternatives(pattern)
        )

    def _names_meet(self, first: str, second: str) -> bool:
        if first == second or not (_WILD.search(first) or _WILD.search(second)):
            return first == second
        return any(
            self._meet(a, b, self._share) for a in _readings(first) for b in _readings(second)
        )

    def _name_fits(self, segment: str, name: str) -> bool:
        if not _WILD.search(segment):
            return segment == name
        plain = [((ord(each), ord(each)),) for each in name]
        return any(self._meet(reading, plain, self._share) for reading in _readings(segment))

    def _share(self, first: Characters, second: Characters) -> bool:
        self._steps -= len(first) * len(second) // 8
        return any(a <= d and c <= b for a, b in first for c, d in second)

    def _meet(
        self, first: Sequence[T | None], second: Sequence[T | None], fit: Callable[[T, T], bool]
    ) -> bool:
        """Tell whether some sequence fits both, where None stands for any run of items."""
        seen, pending = set(), [(0, 0)]
        while pending:
            i, j = place = pending.pop()
            if place in seen or i > len(first) or j > len(second):
                continue
            if place == (len(first), len(second)):
                return True
            seen.add(place)
            self._steps -= 1
            if self._steps < 0:
                advice = "Use fewer or plainer patterns in one call."
                raise RoomError("too_complex", "These patterns take too long to compare.", advice)
            a, b = first[i : i + 1], second[j : j + 1]
            if None in a or None in b:
                pending += [(i + 1, j), (i, j + 1)]
            elif a and b and a[0] is not None and b[0] is not None and fit(a[0], b[0]):
                pending.append((i + 1, j + 1))
        return False
