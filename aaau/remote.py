"""Connects to an aaau server on another machine, with a client key and a pinned host key."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

import asyncssh

from aaau.errors import BridgeUnreachable

CONNECT_SECONDS = 10
IGNORE_USER_CONFIG: dict[str, Any] = {
    "username": "aaau",
    "config": None,
    "agent_path": None,
    "gss_host": None,
    "x509_trusted_certs": None,
    # Else it looks into ~/.ssh, and fails where that home is closed to this account.
    "x509_trusted_cert_paths": [],
}


@dataclass(frozen=True)
class Remote:
    """The address and keys of a server that has `--listen`."""

    host: str
    port: int
    key: str = field(repr=False)
    """Our private key, as `ssh-keygen` writes one."""
    host_key: str
    """The server's public key, such as `ssh-ed25519 AAAA...`. No other is accepted."""
    keepalive: float = 5
    """The link counts as lost after about four times this many seconds of silence."""

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    async def connect(self) -> asyncssh.SSHClientConnection:
        try:
            key = asyncssh.import_private_key(self.key)
            async with asyncio.timeout(CONNECT_SECONDS):
                return await asyncssh.connect(
                    self.host,
                    self.port,
                    known_hosts=([asyncssh.import_public_key(self.host_key)], [], []),
                    client_keys=[key],
                    preferred_auth="publickey",
                    keepalive_interval=self.keepalive,
                    **IGNORE_USER_CONFIG,
                )
        except asyncssh.KeyImportError as error:
            raise BridgeUnreachable(f"a key for {self} cannot be read: {error}") from None
        except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed):
            raise BridgeUnreachable(f"the server at {self} lacks the pinned host key") from None
        except asyncssh.PermissionDenied:
            raise BridgeUnreachable(f"the server at {self} does not list our key") from None
        except OSError as error:
            is_refused = isinstance(error, ConnectionRefusedError)
            cause = "connection refused" if is_refused else "no answer"
            raise BridgeUnreachable(f"cannot connect to {self}: {cause}") from None
