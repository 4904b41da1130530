"""Which calls an agent may make to a forge's API. Each adapter lists its own."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from forgebot.errors import Refusal

_PLACEHOLDERS = {
    "{id}": r"[0-9]{1,18}",
    "{name}": r"[^/]+",
    # No colon: that would name a branch of another repository.
    "{ref}": r"[^:]+",
    "{path}": r".+",
}
# What a server that decodes twice would take for a dot, slash, backslash or colon is unsafe too.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f\\\ud800-\udfff]|%(2e|2f|3a|5c)", re.IGNORECASE)


@dataclass(frozen=True)
class ApiRule:
    """One method and path of a forge's API that an agent may call, and the limits on its body."""

    method: str
    path: str
    """The path within the repository, with `{id}`, `{name}`, `{ref}` and `{path}` for what varies.
    """
    fields: Sequence[str] = ()
    """The only keys that the JSON body may have, to the letter."""
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Keys that must be present, with one of these values."""
    own_text: bool = False
    """Whether a GET of the same path must first show that the bot wrote the text."""
    head_field: str | None = None
    """The key that names the source branch, if the call opens a pull request."""

    @property
    def gives_a_file(self) -> bool:
        """Whether the answer is a raw file or log, whatever content type it claims."""
        return not {"raw", "media", "logs", "trace"}.isdisjoint(self.path.split("/"))

    def matches(self, method: str, path: str) -> bool:
        pieces = re.split(r"(\{\w+\})", self.path)
        pattern = "".join(_PLACEHOLDERS.get(piece) or re.escape(piece) for piece in pieces)
        return method == self.method and re.fullmatch(pattern, path) is not None


@dataclass(frozen=True)
class ApiCall:
    """An agent's API call that has been checked against a rule."""

    rule: ApiRule
    parts: tuple[str, ...]
    query: tuple[tuple[str, str], ...] = ()
    body: Mapping[str, Any] | None = None

    @property
    def path(self) -> str:
        """The escaped path within the repository, with a leading slash unless it is empty."""
        return "".join(f"/{quote(part, safe='')}" for part in self.parts)


@dataclass(frozen=True)
class ApiRules:
    """All the calls that an agent may make to one kind of forge."""

    rules: Sequence[ApiRule]
    query_keys: frozenset[str]
    """The allowed query parameters. Others, such as `sudo`, could change who acts."""
    prefixes: Sequence[str]
    """Ways to write the repository's own root, with `{name}` or `{id}`. Agents often do."""
    hidden_keys: frozenset[str] = frozenset()
    """Keys that are removed from JSON answers at any depth, because they hold credentials."""

    def vet(self, method: str, target: str, body: Any, *, repo_name: str, repo_id: str) -> ApiCall:
        """Check an agent's call and return it parsed. Raise `Refusal` unless a rule covers it."""
        method = method.upper()
        raw_path, _, raw_query = target.partition("?")
        parts = _split(self._within_repo(raw_path.strip("/"), repo_name, repo_id))
        # An escaped slash belongs to its part, so it must not match a slash of the rule.
        path = "/".join(part.replace("/", "%2F") for part in parts)
        rule = next((rule for rule in self.rules if rule.matches(method, path)), None)
        if rule is None:
            raise Refusal(
                f"{method} {raw_path} is not allowed. A run may read the issues, pull requests, "
                f"code and checks of {repo_name}, and write comments, reviews that do not "
                "approve, issues, labels and its own pull requests. It never merges."
            )
        query = tuple(parse_qsl(raw_query, keep_blank_values=True))
        for key, _ in query:
            if method != "GET" or key not in self.query_keys:
                raise Refusal(f"The query parameter {key!r} is not allowed here.")
        return ApiCall(rule, parts, query, _vet_body(rule, body))

    def _within_repo(self, path: str, name: str, repo_id: str) -> str:
        """Strip the repository's own API prefix from a path, if the agent wrote one."""
        for template in self.prefixes:
            for spelling in (name, quote(name, safe="")):
                prefix = template.format(name=spelling, id=repo_id).lower()
                if f"{path.lower()}/".startswith(f"{prefix}/"):
                    return path[len(prefix) + 1 :]
        return path


def _split(path: str) -> tuple[str, ...]:
    parts = tuple(unquote(part) for part in path.split("/")) if path else ()
    for piece in (piece for part in parts for piece in part.split("/")):
        if piece in ("", ".", "..") or _UNSAFE.search(piece):
            raise Refusal(f"The path is not allowed: it has the part {piece!r}.")
    return parts


def _vet_body(rule: ApiRule, body: Any) -> dict[str, Any] | None:
    if body is None and not rule.fields:
        return None
    if not isinstance(body, dict):
        raise Refusal("This call takes a JSON object as its body.")
    # Some forges read keys in any letter case, so only a list of exact keys is safe.
    if extra := sorted(body.keys() - set(rule.fields)):
        allowed = ", ".join(rule.fields) or "none"
        raise Refusal(f"The field {extra[0]!r} is not allowed here. Allowed: {allowed}.")
    for key, values in rule.choices.items():
        if body.get(key) not in values:
            allowed = " or ".join(map(str, values))
            raise Refusal(f"{key} = {body.get(key)!r} is not allowed. It must be {allowed}.")
    return body
