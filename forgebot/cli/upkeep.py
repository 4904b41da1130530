"""`forgebot gc`, `backup`, `restore` and `db copy`."""

import asyncio
import os
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forgebot.cli.common import config_path, settings_of
from forgebot.cli.output import one_line, print_json, progress
from forgebot.errors import ForgebotError
from forgebot.shell_advice import in_container

if TYPE_CHECKING:
    from forgebot.app.upkeep.retention import Round
    from forgebot.config.settings import Settings

app = typer.Typer()
app.add_typer(db := typer.Typer(no_args_is_help=True), name="db", help="Move the database.")

Folder = Annotated[Path, typer.Argument(metavar="DIR")]
Replace = Annotated[bool, typer.Option("--replace", help="Set aside a database that holds data.")]


@app.command()
def gc(
    context: typer.Context,
    apply: Annotated[bool, typer.Option("--apply", help="Carry the plan out.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Show what retention would remove now: finished workspaces, unused mirrors, old history."""
    from forgebot.app.upkeep.data_folder import as_owner_of

    settings = settings_of(context)
    with as_owner_of(settings.server.data_dir), progress() as report:
        report("Looking at the workspaces of closed threads...")
        done = asyncio.run(_collect(settings, apply))
    if as_json:
        print_json(asdict(done))
    else:
        print("\n".join(map(one_line, _summary_lines(done))))
    sys.exit(1 if done.failures else 0)


async def _collect(settings: "Settings", apply: bool) -> "Round":
    from forgebot.app.upkeep import retention
    from forgebot.gateway import Gateway, postgres_of
    from forgebot.store import migrate
    from forgebot.store.database import DATABASE_NAME

    path, postgres = settings.server.data_dir / DATABASE_NAME, postgres_of(settings)
    if not (postgres or os.access(path, os.W_OK, effective_ids=True)):
        raise ForgebotError(f"cannot use {path}. Start the gateway first, or run this with sudo.")
    # Only a gateway may migrate it: an older one may be using it.
    if not (postgres.inspect() if postgres else migrate.inspect(path)).is_current:
        name = postgres.name if postgres else path
        raise ForgebotError(f"{name} is from an older release. Restart the gateway first.")
    gateway = Gateway(settings)
    try:
        return await retention.collect(gateway, time.time(), apply=apply, thorough=True)
    finally:
        await gateway.close()


def _summary_lines(done: "Round") -> list[str]:
    from rich.filesize import decimal

    lines, removed = [], "Removed" if done.applied else "Would remove"
    for each in done.workspaces:
        what = f"the workspace of {each.thread} ({each.path}, {decimal(each.size)})"
        kept = each.kept_because
        lines.append(f"Keeping {what}: {kept}" if kept else f"{removed} {what}")
    lines += [
        f"{removed} the unused mirror of {each.repo} ({each.path}, {decimal(each.size)})"
        for each in done.mirrors
    ]
    stale = {kind.replace("_", " "): count for kind, count in done.history.items() if count}
    lines += [f"{removed} old {kind}: {count}" for kind, count in stale.items()]
    lines += [f"The host {host} could not be tidied: {why}" for host, why in done.failures.items()]
    is_any_finished = any(not each.kept_because for each in done.workspaces)
    if not (stale or done.failures or done.mirrors or is_any_finished):
        lines.append("There is nothing to remove.")
    elif not done.applied:
        lines.append("Nothing was changed. `forgebot gc --apply` does this.")
    return lines


@app.command()
def backup(context: typer.Context, folder: Folder) -> None:
    """Copy the database, the config and its secret files into a new folder, even while running."""
    from forgebot.app.upkeep import backups
    from forgebot.ops.container.volumes import is_in_volume

    settings = settings_of(context, with_secrets=False)
    if in_container() and not is_in_volume(folder):
        raise ForgebotError(f"{folder} would be lost with the container. Name one in /backups.")
    with progress() as report:
        report("Copying the database...")
        threads = backups.back_up(settings, config_path(context), folder)
    print(f"Backed up to {folder}. Threads: {threads}. It holds secrets, so keep it private.")


@app.command()
def restore(
    context: typer.Context,
    folder: Folder,
    replace: Replace = False,
    paused: Annotated[
        bool, typer.Option("--paused", help="Start no run until `forgebot resume`.")
    ] = False,
) -> None:
    """Put a backup's database in place. The gateway must be stopped."""
    from forgebot.app.upkeep import backups

    settings = settings_of(context, with_secrets=False)
    with progress() as report:
        report("Checking and copying the database...")
        config = config_path(context)
        done = backups.restore(settings, config, folder, replace=replace, paused=paused)
    print(f"Restored from {folder}. Threads: {done.threads}.")
    if done.set_aside:
        print(f"The database that was there is in {done.set_aside}.")
    print(f"The config was left alone; the backup's is in {folder / backups.CONFIG_FOLDER}.")
    print("Polling takes up every mention made since the backup, also those that were answered.")
    if paused:
        print("They stay queued: `forgebot stop THREAD` drops one, `forgebot resume` runs them.")
    else:
        print("To choose which of them run, restore with --paused before the gateway starts.")


@db.command()
def copy(
    context: typer.Context,
    url: Annotated[
        str | None, typer.Argument(help="postgresql://... Default: the config's database_url.")
    ] = None,
    replace: Replace = False,
) -> None:
    """Copy the SQLite database to PostgreSQL, and verify it. The gateway must be stopped."""
    from forgebot.app.upkeep import backups
    from forgebot.gateway import postgres_of
    from forgebot.store.database import postgres_at

    settings = settings_of(context, with_secrets=False)
    if not (postgres := postgres_at(url) if url else postgres_of(settings)):
        raise ForgebotError("name the database: `forgebot db copy postgresql://USER@HOST/DATABASE`")
    with progress() as report:
        report("Copying and checking every table...")
        done = backups.copy_to(postgres, settings.server.data_dir, replace=replace)
    print(f"Copied {done.rows:,} rows to {postgres.name}, and read each back.")
    if done.set_aside:
        print(f"The data that was there is in {done.set_aside}.")
    step = "Set server.database_url to that URL, and start" if url else "Start"
    print(f"{step} the gateway. The SQLite file was left as it is.")
