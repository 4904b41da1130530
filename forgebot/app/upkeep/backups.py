"""Carries out `backup`, `restore` and `db copy`.

A backup is a folder with a SQLite file, the config and its secrets.
"""

import os
import pwd
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sqlmodel import Session

from forgebot.app import schema  # noqa: F401 - registers the tables that hold work
from forgebot.app.upkeep import after_restore
from forgebot.app.upkeep.data_folder import InUse, as_owner_of, sole_user_of
from forgebot.config.settings import Settings
from forgebot.errors import ForgebotError
from forgebot.gateway import postgres_of
from forgebot.shell_advice import in_container
from forgebot.store import flags, migrate, transfer
from forgebot.store.database import DATABASE_NAME

if TYPE_CHECKING:
    from forgebot.store.postgres import Server

CONFIG_FOLDER = "config"
_JOURNALS = ("-wal", "-shm")


@dataclass(frozen=True)
class Restored:
    """The result of a restore, with the folder that holds any database that it replaced."""

    threads: int
    set_aside: Path | None


@dataclass(frozen=True)
class Moved:
    """The result of filling PostgreSQL, with the folder that holds any data that it replaced."""

    rows: int
    set_aside: Path | None


def back_up(settings: Settings, config: Path, target: Path) -> int:
    """Write a backup into the folder `target`, and return how many threads it has.

    The database arrives last, so a folder that has one is complete.
    """
    database = settings.server.data_dir / DATABASE_NAME
    postgres = postgres_of(settings)
    with _explaining("back up"):
        if not (postgres or database.exists()):
            raise ForgebotError(f"there is no database at {database} yet")
        if target.exists() and any(target.iterdir()):
            raise ForgebotError(f"{target} is not empty. Name a new folder for each backup.")
        is_new = not target.exists()
        target.mkdir(0o700, parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryDirectory(prefix=".draft-", dir=target) as name:
                draft = Path(name)
                if postgres:
                    _export(postgres, draft / DATABASE_NAME, settings.server.data_dir)
                else:
                    # As root, SQLite gives any journal that it makes to the database's owner.
                    migrate.copy_database(database, draft / DATABASE_NAME)
                threads = migrate.inspect(draft / DATABASE_NAME).threads
                _copy_config(settings, config.absolute(), draft / CONFIG_FOLDER)
                for part in (CONFIG_FOLDER, DATABASE_NAME):
                    (draft / part).rename(target / part)
        except BaseException:
            if is_new:
                shutil.rmtree(target)
            raise
        _sync(target, *target.rglob("*"))
    return threads


def _export(postgres: "Server", target: Path, data_dir: Path) -> None:
    with ExitStack() as stack:
        # The server may know the gateway by its account, which may have no right to the backup.
        with as_owner_of(data_dir):
            snapshot = stack.enter_context(postgres.transaction(writes=False))
        if (format := postgres.contents(snapshot).format) is None:
            raise ForgebotError(f"there is no database at {postgres.name} yet")
        transfer.export(snapshot, format, target)


def _copy_config(settings: Settings, config: Path, folder: Path) -> None:
    files = {config, *(secret.file for _, secret in settings.secrets() if secret.file)}
    for file in (Path(os.path.normpath(file)) for file in files):
        beside = Path(os.path.normpath(config.parent))
        is_beside = file.is_relative_to(beside)
        copy = folder / (file.relative_to(beside) if is_beside else f"elsewhere{file}")
        folder.mkdir(0o700, exist_ok=True)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.touch(0o600)
        shutil.copyfile(file, copy)


def restore(
    settings: Settings, config: Path, source: Path, *, replace: bool, paused: bool = False
) -> Restored:
    """Put a backup's database in place, setting aside one that holds data if `replace` is given."""
    data_dir, saved = settings.server.data_dir, source / DATABASE_NAME
    database, draft = data_dir / DATABASE_NAME, data_dir / f"{DATABASE_NAME}.restoring"
    postgres = postgres_of(settings)
    with _explaining("restore"):
        if not saved.is_file():
            raise ForgebotError(f"{source} is not a backup: it has no {DATABASE_NAME}")
        if (found := migrate.inspect(saved)).format is None:
            raise ForgebotError(f"{saved} is not a database of forgebot's")
        if not data_dir.exists():
            _make_for_gateway(data_dir, config)
        # Opened first, since the gateway's account may have no right to the backup.
        with saved.open("rb") as original, as_owner_of(data_dir), _idle(data_dir):
            in_use = not postgres and _holds_data(database)
            if in_use and not replace:
                raise ForgebotError(
                    f"{database} already holds data. With --replace, it is set aside, not lost."
                )
            try:
                draft.touch(0o600)
                with draft.open("wb") as copy:
                    shutil.copyfileobj(original, copy)
                _mark(draft, paused=paused)
                if postgres:
                    moved = fill(postgres, draft, data_dir, replace=replace)
                    return Restored(found.threads, moved.set_aside)
                _sync(draft)
                aside = _set_aside(database) if in_use else None
                for suffix in _JOURNALS:
                    Path(f"{database}{suffix}").unlink(missing_ok=True)
                draft.replace(database)
            finally:
                draft.unlink(missing_ok=True)
            _sync(data_dir)
    return Restored(found.threads, aside)


def copy_to(postgres: "Server", data_dir: Path, *, replace: bool) -> Moved:
    """Copy the gateway's SQLite database into PostgreSQL, leaving the file as it is."""
    database = data_dir / DATABASE_NAME
    with _explaining("copy the database"), as_owner_of(data_dir):
        if not database.exists() or migrate.inspect(database).format is None:
            raise ForgebotError(f"there is no database at {database}")
        with _idle(data_dir):
            return fill(postgres, database, data_dir, replace=replace)


def _aside_folder(data_dir: Path) -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    return Path(tempfile.mkdtemp(prefix=f"replaced-{stamp}-", dir=data_dir))


def fill(server: "Server", source: Path, data_dir: Path, *, replace: bool) -> Moved:
    """Load a SQLite file into PostgreSQL in one transaction, so that a failure changes nothing."""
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
            aside = _aside_folder(data_dir)
            transfer.export(target, found.format, aside / DATABASE_NAME)
        server.migrate(target, data_dir)
        migrate.copy_database(source, draft := Path(folder, DATABASE_NAME))
        with transfer.sqlite_file(draft) as file:
            migrate.upgrade(file)
            return Moved(transfer.load(file, target), aside)


def _mark(database: Path, *, paused: bool) -> None:
    with transfer.sqlite_file(database) as file, Session(file) as session:
        after_restore.mark(session)
        if paused:
            flags.set_paused(session, True)
        session.commit()


def _make_for_gateway(data_dir: Path, config: Path) -> None:
    """Create the data folder for the gateway's account.

    Under sudo, the config shows which that is: its owner, or else its group's account.
    """
    data_dir.mkdir(0o700, parents=True)
    if os.geteuid() == 0:
        held = config.stat()
        for entry in pwd.getpwall():
            if entry.pw_uid == held.st_uid if held.st_uid else entry.pw_gid == held.st_gid:
                os.chown(data_dir, entry.pw_uid, entry.pw_gid)
                return


def _holds_data(database: Path) -> bool:
    """Tell whether a SQLite file holds work. One that cannot be read is assumed to."""
    try:
        return database.exists() and migrate.inspect(database).holds_work
    except ForgebotError:
        return True


def _set_aside(database: Path) -> Path:
    folder = _aside_folder(database.parent)
    for path in (Path(f"{database}{suffix}") for suffix in ("", *_JOURNALS)):
        if path.exists():
            path.rename(folder / path.name)
    return folder


@contextmanager
def _idle(data_dir: Path) -> Iterator[None]:
    """Keep gateways off the data folder, and refuse if one is running on it."""
    try:
        with sole_user_of(data_dir):
            yield
    except InUse:
        how = (
            ", and its socket, which would start it again: "
            "`sudo systemctl stop forgebot.socket forgebot`"
        )
        if in_container():
            how = " with `docker compose stop`, and use `docker compose run --rm forgebot`"
        raise ForgebotError(f"a gateway is running on {data_dir}. Stop it first{how}") from None


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _explaining(verb: str) -> Iterator[None]:
    """Turn an `OSError` into a message that says what could not be done."""
    try:
        yield
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise ForgebotError(f"cannot {verb}: {where}{error.strerror or error}") from None
