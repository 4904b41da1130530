"""The steps of `forgebot host add`: a key for the gateway, the host's own, and a config table."""

import asyncio
import os
import tomllib
from pathlib import Path
from typing import Any

import asyncssh
import tomli_w

from forgebot.config.values import Address
from forgebot.errors import ForgebotError

KEY_NAME = "hosts.key"
ANSWER_SECONDS = 10


async def host_key_at(address: Address) -> asyncssh.SSHKey:
    """Fetch the public host key of the bridge at this address."""
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            key = await asyncssh.get_server_host_key(*address, config=None)
    except (OSError, asyncssh.Error) as error:
        raise ForgebotError(
            f"no bridge answers at {address} ({error or 'timed out'}). "
            "Set `listen` in its /etc/aaau/server.toml, and restart it."
        ) from None
    assert key
    return key


def public_line(key: asyncssh.SSHKey) -> str:
    """Return a public key as `TYPE BASE64`, without its comment."""
    return " ".join(key.export_public_key().decode().split()[:2])


def own_key(path: Path, config: Path) -> asyncssh.SSHKey:
    """Read the gateway's SSH key, creating it the first time.

    The config's owner can read a new key, and so can its group if that may read the config.
    """
    try:
        if not path.exists():
            held = config.stat()
            path.touch(0o600, exist_ok=False)
            asyncssh.generate_private_key("ssh-ed25519").write_private_key(path)
            # A config that anyone may read says nothing about whom its group holds.
            if os.geteuid() == 0:
                os.chown(path, held.st_uid, held.st_gid)
                path.chmod(0o640 if held.st_mode & 0o044 == 0o040 else 0o600)
        return asyncssh.read_private_key(path)
    except OSError as error:
        raise ForgebotError(f"cannot use {path}: {error.strerror}. Run this with sudo.") from None
    except ValueError as error:
        raise ForgebotError(f"{path} is no private key without a passphrase: {error}") from None


def addition(text: str, name: str, table: dict[str, Any]) -> str:
    """Return the text that adds a host to a config.

    Appending keeps the file's comments. A local host that was only implied is written out.
    """
    implied: dict[str, Any] = {} if "hosts" in tomllib.loads(text) else {"local": {}}
    parts = (
        f"\n[hosts.{host}]\n{''.join(map(_setting, settings.items()))}"
        for host, settings in (implied | {name: table}).items()
    )
    return "\n" * (not text.endswith("\n")) + "".join(parts)


def _setting(item: tuple[str, Any]) -> str:
    key, value = item
    if isinstance(value, dict):
        return f"{key} = {{ {tomli_w.dumps(value).strip()} }}\n"
    return tomli_w.dumps({key: value})
