"""Hides known secrets, in whole texts and in streams that split them anywhere."""

import heapq
import json
import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote

MASK = b"[masked]"
SHORTEST_LINE = 16
"""A line of a longer secret is a secret too, unless it is as short as JSON's closing brace."""
TOKEN = re.compile(r"[\w+=-]{24,}", re.ASCII)
PIECE, STRIDE = 16, 8
"""A program may cut or wrap a long token, so overlapping pieces of one are secrets too."""


def spellings(secret: str) -> Iterator[str]:
    """Yield the forms in which programs commonly print a secret."""
    secret = secret.strip()
    yield secret
    yield secret.replace("\n", "\r\n")
    yield json.dumps(secret)[1:-1]
    yield json.dumps(secret, ensure_ascii=False)[1:-1]
    yield quote(secret, safe="")
    yield from (line for line in map(str.strip, secret.splitlines()) if len(line) >= SHORTEST_LINE)
    for token in TOKEN.findall(secret):
        last = len(token) - PIECE
        yield from (token[start : start + PIECE] for start in (*range(0, last, STRIDE), last))


class Secrets:
    """The values to hide, each in all its common spellings."""

    def __init__(self, values: Iterable[str]) -> None:
        self.forms: set[bytes] = set()
        self.look_for_more: Callable[[], None] = lambda: None
        """Called before anything is masked, so that it can `add` a secret that has just arisen."""
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        """Hide these values too, also in the streams that are already open."""
        self.forms.update(form.encode() for value in values for form in spellings(value) if form)

    def mask(self, text: str) -> str:
        """Replace every secret in a text with `[masked]`.

        Lone surrogates are replaced too, since neither JSON nor a terminal can carry them.
        """
        return MaskedStream(self).feed(text.encode(errors="replace"), final=True).decode()


def _occurrences(form: bytes, data: bytes, before: int) -> Iterator[tuple[int, int]]:
    start = data.find(form)
    while 0 <= start < before:
        yield start, start + len(form)
        start = data.find(form, start + 1)


class MaskedStream:
    """Masks secrets in a byte stream, holding back a tail that may be the start of one."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets, self._forms = secrets, secrets.forms
        self._held = b""
        self._passed = 0  # how much of `_held` is already written or masked
        self._masked = 0  # how much of `_held` the last mask stands for

    def feed(self, chunk: bytes, *, final: bool = False) -> bytes:
        """Take the next chunk and return what is safe to show. `final` flushes the rest."""
        self._secrets.look_for_more()
        data = self._held + chunk
        cut = len(data) if final else self._undecided_from(data)
        parts = []
        present = (form for form in self._forms if form in data)
        for start, end in heapq.merge(*(_occurrences(form, data, cut) for form in present)):
            if start >= self._masked:
                parts += [data[self._passed : start], MASK]
            self._masked = max(self._masked, end)
            self._passed = max(self._passed, end)
        parts.append(data[self._passed : cut])
        self._held = data[cut:]
        self._passed = max(0, self._passed - cut)
        self._masked = max(0, self._masked - cut)
        return b"".join(parts)

    def release(self) -> bytes:
        """Return a held tail that is too short to reveal anything, such as the echo of a key.

        If a secret does follow, its remainder is still masked.
        """
        harmless = all(
            len(self._held) <= min(3, len(form) // 4)
            for form in self._forms
            if form.startswith(self._held) or form in self._held
        )
        if not harmless:
            return b""
        released, self._passed = self._held[self._passed :], len(self._held)
        return released

    def _undecided_from(self, data: bytes) -> int:
        """Return the offset from which `data` could be the start of a secret."""
        cut, view = len(data), memoryview(data)
        for form in self._forms:
            start = data.find(form[0], max(0, len(data) - len(form) + 1), cut)
            while start >= 0 and not form.startswith(view[start:]):
                start = data.find(form[0], start + 1, cut)
            if start >= 0:
                cut = start
        return cut
