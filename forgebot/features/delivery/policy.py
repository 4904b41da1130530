"""Reads a repository's delivery settings from `.forgebot.toml`. No I/O."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any, Literal

import httpx
import msgspec
import pathspec
from msgspec import Struct
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationError,
)

from forgebot.config import repo_file
from forgebot.config.problems import explain, spell
from forgebot.config.values import ANY_CASE, Name, Table
from forgebot.errors import ForgebotError
from forgebot.forges.code import MergeMethod

FILE = repo_file.FILE
EXAMPLE = """\
[delivery]
verify = [["make", "test"]]   # commands that must pass, each a list of words
plan = true                   # false goes straight to building
review_rounds = 6
allowed_paths = ["src/**", "tests/**"]   # leave out to allow all"""
PROBLEMS_SHOWN = 10

Risk = Literal["fast", "standard", "controlled"]
_PRESETS: dict[Risk, dict[str, object]] = {
    "fast": {"plan": False, "review_rounds": 3},
    "standard": {},
    "controlled": {"triage": True},
}


class BadPolicy(ForgebotError):
    """The policy file is missing or invalid. The error lists the problems."""


class Probe(Struct, frozen=True):
    """A command that shows whether the environment has something that the work needs."""

    probe: tuple[str, ...]
    expect: str = ""
    name: str = ""


class Readback(Struct, frozen=True):
    """Where and how to ask a deployed service which commit it runs."""

    url: str
    field: str = "commit"
    require: dict[str, Any] = {}
    minutes: float = 30


class Roles(Struct, frozen=True):
    """The repository's own instructions for the agent of each step."""

    planner: str = ""
    builder: str = ""
    fixer: str = ""


class Policy(Struct, frozen=True, kw_only=True):
    """A repository's delivery settings. Stored in the database, so fields are only ever added."""

    verify: tuple[tuple[str, ...], ...]
    risk: Risk = "standard"
    plan: bool = True
    reviewer: str | None = None
    review_rounds: int = 6
    review_points: str | None = None
    allowed_paths: tuple[str, ...] | None = None
    requires: tuple[Probe, ...] = ()
    triage: bool = False
    max_hours: float | None = None
    readback: Readback | None = None
    required_checks: tuple[str, ...] = ()
    merge: MergeMethod | None = None
    roles: Roles = Roles()

    def guarded(self, paths: Iterable[str]) -> list[str]:
        """Pick the paths that hold the rules for deliveries, which no delivery may change."""
        return [path for path in paths if path in (FILE, self.review_points)]

    def outside(self, paths: Iterable[str]) -> list[str]:
        """Pick the paths that `allowed_paths` does not allow."""
        if self.allowed_paths is None:
            return []
        allowed = _matcher(self.allowed_paths)
        return [path for path in paths if not allowed.match_file(path)]


def _matcher(patterns: Iterable[str]) -> pathspec.GitIgnoreSpec:
    """Compile patterns, each anchored at the top, so that `README.md` allows only that one."""
    return pathspec.GitIgnoreSpec.from_lines(
        f"!/{_from_top(each[1:])}" if each.startswith("!") else f"/{_from_top(each)}"
        for each in patterns
    )


def _from_top(path: str) -> str:
    return path.strip().removeprefix("./").lstrip("/")


def _pattern(value: str) -> str:
    if _from_top(value) in ("", ".") or "\\" in value:
        raise ValueError('expected a pattern with forward slashes, such as "src/**"')
    _matcher([value])
    return value.strip()


def _command(value: object) -> object:
    if isinstance(value, str):
        raise ValueError('expected each command as a list of words, as in [["make", "test"]]')
    if isinstance(value, list) and len(value) == 1 and " " in str(value[0]):
        raise ValueError('expected separate words, as in ["make", "test"] or ["sh", "-c", "..."]')
    return value


def _address(value: str) -> str:
    try:
        url = httpx.URL(value.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    is_reachable = url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 65536
    if url.userinfo or not is_reachable:
        raise ValueError('expected a URL with no password, such as "https://example.org/health"')
    return str(url)


def _expected(table: dict[str, Any]) -> dict[str, Any]:
    """Flatten `require` to dotted keys, since TOML reads `db.ok = true` as nested tables."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": each for inner, each in _expected(value).items()}
        elif isinstance(value, str | int | float):
            flat[key] = value
        else:
            raise ValueError("expected text, a number, true or false for each field")
    return flat


_Command = Annotated[list[str], Field(min_length=1), BeforeValidator(_command)]
_CheckName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255)]
_Instructions = Annotated[str, StringConstraints(strip_whitespace=True, max_length=20_000)]


class _Probe(Table):
    """One entry of `requires`, as it is written."""

    probe: _Command
    expect: str = ""
    name: str = ""


class _Readback(Table):
    """The `readback` table, as it is written."""

    url: Annotated[str, AfterValidator(_address)]
    field: Annotated[str, Field(min_length=1)] | None = None
    require: Annotated[dict[str, Any], AfterValidator(_expected)] | None = None
    minutes: Annotated[float, Field(gt=0, le=10_080)] | None = None


class _Roles(Table):
    """The `roles` table, as it is written."""

    planner: _Instructions = ""
    builder: _Instructions = ""
    fixer: _Instructions = ""


_AnyProbe = Annotated[
    _Probe, BeforeValidator(lambda given: given if isinstance(given, dict) else {"probe": given})
]


class _Delivery(Table):
    """The `[delivery]` table as it is written. `Policy` has the defaults."""

    verify: Annotated[list[_Command], Field(min_length=1, max_length=50)]
    risk: Annotated[Risk, ANY_CASE] = "standard"
    plan: bool | None = None
    reviewer: Name | None = None
    review_rounds: Annotated[int, Field(ge=1, le=100)] | None = None
    review_points: Annotated[str, AfterValidator(_from_top)] | None = None
    allowed_paths: (
        Annotated[
            list[Annotated[str, AfterValidator(_pattern)]], Field(min_length=1, max_length=1000)
        ]
        | None
    ) = None
    requires: Annotated[list[_AnyProbe], Field(max_length=50)] | None = None
    triage: bool | None = None
    max_hours: Annotated[float, Field(gt=0, le=8760)] | None = None
    readback: _Readback | None = None
    required_checks: Annotated[list[_CheckName], Field(max_length=100)] | None = None
    merge: Annotated[MergeMethod, ANY_CASE] | None = None
    roles: _Roles | None = None


class _File(Table):
    """The part of `.forgebot.toml` that is about deliveries."""

    delivery: _Delivery


def parse(content: bytes | None, agents: Collection[str]) -> Policy:
    """Turn the policy file's content into a `Policy`, or raise `BadPolicy`."""
    if content is None:
        raise BadPolicy("There is no such file.")
    try:
        document, unknown = repo_file.parse(content)
        if unknown:
            raise BadPolicy("\n".join(unknown[:PROBLEMS_SHOWN]))
        own = {key: value for key, value in document.items() if key in _File.model_fields}
        table = _File.model_validate(own).delivery
        if "review" in document and not table.review_points:
            points = repo_file.review_settings(document).points
            table = table.model_copy(update={"review_points": points})
    except repo_file.BadRepoFile as error:
        raise BadPolicy(str(error)) from None
    except ValidationError as error:
        problems = (explain(each, _table_at) for each in error.errors()[:PROBLEMS_SHOWN])
        raise BadPolicy("\n".join(f"{spell(key)}: {text}" for key, text in problems)) from None
    if table.reviewer and table.reviewer not in agents:
        raise BadPolicy(f"delivery.reviewer: unknown agent; expected {', '.join(agents)}")
    return msgspec.convert(_PRESETS[table.risk] | table.model_dump(exclude_none=True), Policy)


def _table_at(key: tuple[str | int, ...]) -> type[BaseModel]:
    if len(key) > 2:
        inner: dict[str | int, type[BaseModel]] = {"readback": _Readback, "roles": _Roles}
        return inner.get(key[1], _Probe)
    return _Delivery if len(key) == 2 else _File
