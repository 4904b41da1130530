"""`forgebot serve`: runs the gateway."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from forgebot.cli.common import settings_of

app = typer.Typer()


@app.command()
def serve(
    context: typer.Context,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Log what would run. Post, start and keep nothing.")
    ] = False,
) -> None:
    """Run the gateway."""
    settings = settings_of(context)

    import uvloop

    from forgebot import logs
    from forgebot.app import serving

    logs.configure()
    if not dry_run:
        uvloop.run(serving.serve(settings))
        return
    with tempfile.TemporaryDirectory(prefix="forgebot-") as scratch:
        throwaway = {"data_dir": Path(scratch), "database_url": None}
        server = settings.server.model_copy(update=throwaway)
        uvloop.run(serving.serve(settings.model_copy(update={"server": server}), dry_run=True))
