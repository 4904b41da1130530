"""Decides which requests get a provider's real key, and puts it in. No I/O."""

import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from urllib.parse import unquote, urlsplit

from forgebot_agents.network.providers import Provider

KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
_VERSION, _MODEL = r"(/v\d\w*)?", r"/models/\w[\w.-]*"
_MODEL_ROUTES = {
    "GET": re.compile(rf"{_VERSION}(/models|{_MODEL})"),
    "POST": re.compile(
        rf"{_VERSION}(/messages(/count_tokens)?|/responses(/compact|/input_tokens)?"
        r"|(/chat)?/completions|/embeddings"
        rf"|{_MODEL}:(generateContent|streamGenerateContent|countTokens|embedContent))"
    ),
}
# Servers differ in how they read escapes, empty segments and dots.
_PLAIN_PATH = re.compile(r"(/[\w@-][\w.:@-]*)+", re.ASCII)
# Some servers take another method, or more headers, from the query.
_OVERRIDE = re.compile(r"method|header", re.IGNORECASE)


def is_model_route(provider: Provider, method: str, target: str) -> bool:
    """Tell whether a request calls a model, and does not manage files, keys or the account."""
    (path, _, query), base = target.partition("?"), urlsplit(provider.url).path.rstrip("/")
    if _OVERRIDE.search(unquote(query)):
        return False
    if not (
        path.startswith(base) and _PLAIN_PATH.fullmatch(path := path.removeprefix(base) or "/")
    ):
        return False
    if provider.routes:
        return method in _MODEL_ROUTES and any(fnmatchcase(path, each) for each in provider.routes)
    return method in _MODEL_ROUTES and bool(_MODEL_ROUTES[method].fullmatch(path))


def with_keys(
    headers: Iterable[tuple[bytes, bytes]], provider: Provider, keys: Mapping[str, str]
) -> Iterator[tuple[bytes, bytes]]:
    """Replace a placeholder with its key, but only in a header that is meant for one.

    A provider may quote any other header in an error.
    """
    meant = (provider.header.lower(),) if provider.header else KEY_HEADERS
    for name, value in headers:
        scheme, space, given = value.decode("latin-1").rpartition(" ")
        is_key = name.decode().lower() in meant and given in keys
        is_plain = scheme.lower() in ("", "bearer", "token", "key", "api-key")
        yield name, f"{scheme}{space}{keys[given]}".encode() if is_key and is_plain else value
