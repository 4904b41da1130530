"""The kinds of value that settings take."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
)

from forgebot.errors import ConfigError
from forgebot_agents.network import destinations


class Table(BaseModel):
    """The base of every TOML table: strict about types, and refusing unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Secret:
    """A secret's text, or the file or variable that holds it.

    The value is read at first use, and never printed.
    """

    def __init__(self, *, text: str = "", env: str | None = None, file: Path | None = None) -> None:
        self._text, self.env, self.file = text, env, file

    def __repr__(self) -> str:
        return "Secret(***)"

    @property
    def is_inline(self) -> bool:
        return self.env is None and self.file is None

    @cached_property
    def value(self) -> str:
        if self.is_inline:
            return self._text
        source = f"the environment variable {self.env}" if self.env else str(self.file)
        try:
            text = self.file.read_text("utf-8-sig") if self.file else os.environ[self.env or ""]
        except KeyError:
            raise ConfigError(f"{source} is not set") from None
        except OSError as error:
            raise ConfigError(f"cannot read {source}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ConfigError(f"{source} is not UTF-8 text") from None
        if not text.strip():
            raise ConfigError(f"{source} is empty")
        return text.strip()


class Address(NamedTuple):
    """A host and a port."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def local(self) -> "Address":
        """The address by which a program on this machine reaches the listener."""
        return Address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host), self.port)

    @property
    def local_url(self) -> str:
        return f"http://{self.local}"


def _host_path(text: str) -> str:
    if not text.startswith(("/", "~/")) or "\0" in text:
        raise ValueError("must be a path on the agents' host that begins with / or ~/")
    return text


def _path(value: Any, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or not value:
        raise ValueError("expected a path")
    folder: Path = info.context["path"].parent if info.context else Path.cwd()
    return folder / os.path.expanduser(value)


def _variable(value: Any, info: ValidationInfo) -> Secret:
    match value:
        case Secret():
            return value
        case str():
            return Secret(text=value)
        case {"env": str(name), **rest} if name and not rest:
            return Secret(env=name)
        case {"file": str(name), **rest} if name and not rest:
            return Secret(file=_path(name, info))
    raise ValueError('expected "text", { env = "NAME" } or { file = "PATH" }')


def _credential(value: Any, info: ValidationInfo) -> Secret:
    if isinstance(value, str) and not (value := value.strip()):
        raise ValueError("expected a secret that is not empty")
    return _variable(value, info)


def _address(value: Any) -> Address:
    found = re.fullmatch(r"(?:\[([0-9a-fA-F:]+)\]|([\w.-]+)):(\d{1,5})", str(value).strip())
    if not found or not 0 < int(found[3]) < 65536:
        raise ValueError('expected HOST:PORT, such as "127.0.0.1:8080"')
    return Address(found[1] or found[2], int(found[3]))


def _url(value: str) -> str:
    parts = urlsplit(value.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('expected a URL such as "https://git.example.org"')
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValueError("expected a URL with no user, password, query or fragment")
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"


def _sandbox_mode(value: Any) -> Any:
    if isinstance(value, bool) or (value := _folded(value)) == "sealed":
        return value
    raise ValueError('expected "sealed", true or false')


def _folded(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def shaped(pattern: str, expected: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"expected {expected}")
        return value

    return AfterValidator(check)


def _expression(value: str) -> str:
    try:
        re.compile(value)
    except re.error as error:
        raise ValueError(f"expected a regular expression ({error})") from None
    return value


def _link_mode(value: object) -> bool | str:
    if isinstance(value, bool):
        return value
    if _folded(value) == "sign-in":
        return "sign-in"
    raise ValueError('expected true, false or "sign-in"')


ANY_CASE = BeforeValidator(_folded)
_NO_AT_SIGN = AfterValidator(lambda name: name.removeprefix("@"))

HostPath = Annotated[str, AfterValidator(_host_path)]
FilePath = Annotated[Path, PlainValidator(_path)]
Credential = Annotated[Secret, PlainValidator(_credential)]
Variable = Annotated[Secret, PlainValidator(_variable)]
VariableName = Annotated[str, shaped(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name")]
Listen = Annotated[Address, PlainValidator(_address)]
Url = Annotated[str, AfterValidator(_url)]
SandboxMode = Annotated[bool | Literal["sealed"], PlainValidator(_sandbox_mode)]
LinkMode = Annotated[bool | Literal["sign-in"], PlainValidator(_link_mode)]
Destination = Annotated[str, AfterValidator(lambda text: str(destinations.parse(text)))]
Expression = Annotated[str, AfterValidator(_expression)]
Command = Annotated[list[str], Field(min_length=1)]
Name = Annotated[
    str, ANY_CASE, shaped(r"[a-z0-9][a-z0-9_-]*", "a name of letters, digits, - and _")
]
Login = Annotated[
    str, ANY_CASE, _NO_AT_SIGN, shaped(r"[\w.-]+(\[bot\])?", "one user's name, with no wildcard")
]
Team = Annotated[str, ANY_CASE, _NO_AT_SIGN, shaped(r"[\w.-]+(/[\w.-]+)+", '"org/team"')]
RepoGlob = Annotated[
    str, ANY_CASE, shaped(r"\*|[\w.*?-]+(/[\w.*?-]+)+", '"owner/name", or a glob like "owner/*"')
]
RepoSelector = Annotated[
    str,
    ANY_CASE,
    shaped(r"[\w*?-]+:(\*|[\w.*?-]+(/[\w.*?-]+)+)", '"forge:owner/name", where * is a wildcard'),
]
