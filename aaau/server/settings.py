"""The server's settings: defaults, then a TOML file, then the command line."""

import os
import pwd
import re
import shlex
import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from aaau import arguments
from aaau.errors import BridgeError, BridgeRefused

MIB = 2**20
BUILT_IN_ALIASES = {
    "claude": ["claude", "--dangerously-skip-permissions"],
    "codex": ["codex", "--dangerously-bypass-approvals-and-sandbox"],
    "gemini": ["gemini", "--approval-mode=yolo"],
    "opencode": ["opencode", "--auto=true"],  # Alone, the flag would swallow `run` as its value.
    "pi": ["pi"],  # It has no approval prompts.
}
OPENCODE_CHORES = {
    *("acp", "agent", "attach", "auth", "completion", "db", "debug", "export", "github", "import"),
    *("mcp", "models", "plug", "plugin", "pr", "providers", "serve", "session", "stats"),
    *("uninstall", "upgrade", "web"),
}
"""OpenCode's commands that take no `--auto`. Given it, they only print their usage."""
NETWORK_VARIABLES = (
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"),
    *("NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH"),
)
"""The proxy and certificate settings that sessions get from the server by default."""

Positive = Annotated[int, Meta(ge=1)]
ZeroForNone = Annotated[int, Meta(ge=0)]


class Limits(Struct, forbid_unknown_fields=True, frozen=True):
    """The `[limits]` table: how many sessions and connections, and what one session may use."""

    sessions: Positive = 64
    connections: Positive = 256
    connections_per_person: Positive = 64
    memory_mib: ZeroForNone = 0
    processes: ZeroForNone = 0


class Retention(Struct, forbid_unknown_fields=True, frozen=True):
    """The `[retention]` table: how much is kept of ended sessions and the audit log."""

    days: Positive = 30
    sessions: Positive = 5000
    recording_mib: Positive = 256
    all_recordings_mib: Positive = 4096
    audit_mib: Positive = 64
    audit_files: Annotated[int, Meta(ge=2)] = 8


class Settings(Struct, forbid_unknown_fields=True, frozen=True):
    """The server's settings. An empty string stands for a default that `load` works out."""

    user: str = ""
    group: str = "aaau"
    watcher_group: str = ""
    admin_group: str = ""
    socket: str = ""
    log_dir: str = ""
    program: str = ""
    path: str = ""
    pass_env: list[str] = msgspec.field(default_factory=lambda: list(NETWORK_VARIABLES))
    env: dict[str, str] = {}
    aliases: dict[str, Annotated[list[str], Meta(min_length=1)]] = {}
    allow_clipboard: bool = False
    background: Literal["dark", "light"] = "dark"
    cgroups: bool = True
    listen: str = ""
    keys: str = "/etc/aaau/keys"
    host_key: str = ""
    tunnels: dict[str, Annotated[int, Meta(ge=1024, le=65535)]] = {}
    limits: Limits = Limits()
    retention: Retention = Retention()


def load(file: str | None = None, **overrides: str | None) -> Settings:
    """Read the settings from a file and command-line overrides, and fill in the defaults."""
    given = {key: value for key, value in overrides.items() if value is not None}
    settings = msgspec.structs.replace(_read(file) if file else Settings(), **given)
    for alias in settings.aliases.keys() & set(arguments.COMMANDS):
        raise BridgeError(f"{file}: aliases.{alias} has the name of a command; rename it")
    split_command(settings.program)
    if settings.listen:
        listen_address(settings.listen)

    is_root, personal = os.geteuid() == 0, arguments.personal_folder()
    socket = arguments.SYSTEM_SOCKET if is_root else f"{personal}/server.sock"
    log_dir = os.path.abspath(settings.log_dir or ("/var/log/aaau" if is_root else personal))
    return msgspec.structs.replace(
        settings,
        user=settings.user or ("agent" if is_root else _own_name()),
        watcher_group=settings.watcher_group or f"{settings.group}-watch",
        admin_group=settings.admin_group or f"{settings.group}-admin",
        socket=os.path.abspath(settings.socket or os.environ.get("AAAU_SOCKET") or socket),
        log_dir=log_dir,
        path=settings.path or os.environ.get("PATH") or os.defpath,
        aliases=BUILT_IN_ALIASES | settings.aliases,
        host_key=settings.host_key or f"{log_dir}/host_key",
    )


def split_command(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError as error:
        raise BridgeRefused("invalid", f"cannot split the command line: {error}") from None


def listen_address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[(.+)\]|([^:]+)):([0-9]{1,5})", text)
    if not match or int(match[3]) >= 2**16:
        raise BridgeError(f"cannot listen on {text!r}: give HOST:PORT, such as 0.0.0.0:2222")
    return match[1] or match[2], int(match[3])


def _read(file: str) -> Settings:
    try:
        return msgspec.convert(tomllib.loads(Path(file).read_text("utf-8-sig")), Settings)
    except OSError as error:
        raise BridgeError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeError:
        raise BridgeError(f"{file} is not UTF-8 text: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise BridgeError(f"{file}: {str(error).replace('`$.', '`')}") from None


def _own_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        raise BridgeError(f"uid {os.geteuid()} has no account: run as one that has") from None
