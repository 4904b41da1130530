"""The admin token that the gateway makes for itself when the config names none."""

import secrets
import tempfile
from pathlib import Path

from forgebot.config.settings import ServerSettings
from forgebot.config.values import Secret
from forgebot.errors import ForgebotError


def admin_token(server: ServerSettings) -> Secret:
    return server.admin_token or Secret(file=generated_path(server))


def generated_path(server: ServerSettings) -> Path:
    return server.data_dir / "admin.token"


def generate(path: Path) -> None:
    """Keeps one that exists. A new one appears whole, with mode 0600, or not at all."""
    try:
        if not (path.exists() and path.stat().st_size):
            with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
                draft.write(secrets.token_hex(32) + "\n")
            Path(draft.name).replace(path)
        path.chmod(0o600)
    except OSError as error:
        raise ForgebotError(f"cannot write {path}: {error.strerror}") from None
