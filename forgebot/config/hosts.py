"""`[hosts.NAME]`: a bridge on this machine, or one that is reached over SSH."""

import ipaddress
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from forgebot.config.values import Address, Credential, FilePath, Name, Table, Url

DEFAULT_SOCKET = Path("/run/aaau/server.sock")


def ssh_address(value: Any) -> Address:
    """Parse `ssh://HOST:PORT`."""
    try:
        parts = urlsplit(str(value).strip())
        is_bare = not (parts.password or parts.path.strip("/") or parts.query or parts.fragment)
        host = parts.hostname or ""
        # It becomes an argument of `ssh`, and a part of comments.
        is_plain = host.isascii() and host.translate(dict.fromkeys(b".-_:")).isalnum()
        if parts.scheme == "ssh" and is_bare and is_plain and host[0] != "-" and parts.port:
            return Address(host, parts.port)
    except ValueError:
        pass
    raise ValueError('expected "ssh://HOST:PORT", such as "ssh://box.example.org:2222"')


def _public_key(value: str) -> str:
    import asyncssh

    key = " ".join(value.split()[:2])
    try:
        asyncssh.import_public_key(key)
    except ValueError:
        raise ValueError('expected a public key, such as "ssh-ed25519 AAAA..."') from None
    return key


def _encrypted(url: str) -> str:
    parts = urlsplit(url)
    try:
        is_loopback = ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        is_loopback = parts.hostname == "localhost"
    if parts.scheme != "https" and not is_loopback:
        raise ValueError(
            "expected https, since run tokens go there. Leave it out to use the tunnel"
        )
    return url


class HostSettings(Table):
    """`[hosts.NAME]`: how to reach one bridge, and what it can run."""

    socket: FilePath = DEFAULT_SOCKET
    url: Annotated[Address, PlainValidator(ssh_address)] | None = None
    key: Credential | None = None
    host_key: Annotated[str, AfterValidator(_public_key)] | None = None
    gateway_url: Annotated[Url, AfterValidator(_encrypted)] | None = None
    capacity: Annotated[int, Field(gt=0, lt=2**62)] = 4
    agents: list[Name] = []
    lost_after_minutes: Annotated[float, Field(gt=0, le=525_600)] = 5
    python: FilePath | None = None

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if self.url and "socket" in self.model_fields_set:
            raise ValueError("give socket or url, not both")
        if self.url and not (self.key and self.host_key):
            raise ValueError("a url needs key and host_key, which `forgebot host add` writes")
        if not self.url and (self.key or self.host_key):
            raise ValueError("key and host_key need a url")
        return self

    @property
    def is_tunnelled(self) -> bool:
        """Whether the host's runners reach the gateway through its SSH connection."""
        return bool(self.url and not self.gateway_url)

    @property
    def join_options(self) -> tuple[str, ...]:
        """The options with which a person's `aaau` command reaches this host."""
        if self.url:
            return "-H", str(self.url)
        return () if self.socket == DEFAULT_SOCKET else ("-s", str(self.socket))

    def has(self, agent: str) -> bool:
        """Say whether an agent may run on this host."""
        return not self.agents or agent in self.agents
