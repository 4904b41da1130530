"""Fills a PostgreSQL database from a SQLite file: the gateway's own, or a backup's."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from forgebot.errors import ForgebotError
from forgebot.store import migrate, transfer
from forgebot.store.migrate import DATABASE_NAME

if TYPE_CHECKING:
    from forgebot.store.postgres import Server


@dataclass(frozen=True)
class Moved:
    rows: int
    set_aside: Path | None


def aside_folder(data_dir: Path) -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    return Path(tempfile.mkdtemp(prefix=f"replaced-{stamp}-", dir=data_dir))


def fill(server: "Server", source: Path, data_dir: Path, *, replace: bool) -> Moved:
    """In one transaction, so a failure changes nothing. `source` is only read."""
    with (
        tempfile.TemporaryDirectory(prefix=".draft-", dir=data_dir) as folder,
        server.transaction(writes=True) as target,
    ):
        server.must_be_unused(target)
        found, aside = server.contents(target), None
        if found.format and found.holds_work:
            if not replace:
                raise ForgebotError(
                    f"{server.name} already holds data. With --replace, it is set aside, not lost."
                )
            aside = aside_folder(data_dir)
            transfer.export(target, found.format, aside / DATABASE_NAME)
        server.migrate(target, data_dir)
        migrate.copy_database(source, draft := Path(folder, DATABASE_NAME))
        with transfer.sqlite_file(draft) as file:
            migrate.upgrade(file)
            return Moved(transfer.load(file, target), aside)
