"""Makes and reads the admin token that the gateway keeps for itself when the config names none."""

import secrets
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from forgebot.config.settings import ServerSettings
from forgebot.config.values import Secret
from forgebot.errors import ForgebotError

if TYPE_CHECKING:
    from forgebot.store.database import Database


def admin_token(server: ServerSettings) -> Secret:
    return server.admin_token or Secret(file=generated_path(server))


def generated_path(server: ServerSettings) -> Path:
    return server.data_dir / "admin.token"


async def share(server: ServerSettings, db: "Database") -> None:
    """Adopt the token of the first gateway on this database, so that a sign-in holds at each."""
    from forgebot.store import flags

    if server.admin_token is None:
        generate(path := generated_path(server))
        own = admin_token(server).value
        generate(path, await db.write(lambda tx: flags.first_value(tx, "admin_token", own)))


def generate(path: Path, token: str | None = None) -> None:
    """Write `token` to the file, or a random one if the file has none yet.

    The file appears whole, with mode 0600, or not at all.
    """
    try:
        if token or not (path.exists() and path.stat().st_size):
            with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
                draft.write((token or secrets.token_hex(32)) + "\n")
            Path(draft.name).replace(path)
        path.chmod(0o600)
    except OSError as error:
        raise ForgebotError(f"cannot write {path}: {error.strerror}") from None
