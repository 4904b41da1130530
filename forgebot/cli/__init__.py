"""The `forgebot` command. Each subcommand imports what it needs only when it runs."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from forgebot import collector
from forgebot.cli import (
    demo,
    doctor,
    environment,
    grants,
    guard,
    hosts,
    init,
    operate,
    outcomes,
    questions,
    rooms,
    rules,
    serve,
    setup,
    upkeep,
)
from forgebot.errors import ForgebotError

app = typer.Typer(
    help="Runs coding agents when they are mentioned on a forge.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_SETTING_UP = serve, demo, init, doctor, upkeep, setup
_LOOKING = operate, outcomes
for group in (*_SETTING_UP, *_LOOKING, hosts, questions, grants, environment, rules, rooms, guard):
    app.add_typer(group.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"forgebot {version('forgebot')}")
        raise typer.Exit


@app.callback()
def options(
    context: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option(
            "--config",
            "-c",
            metavar="FILE",
            help="Default: $FORGEBOT_CONFIG, ./forgebot.toml or /etc/forgebot/forgebot.toml.",
        ),
    ] = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the release."),
    ] = False,
) -> None:
    context.obj = config


def main() -> None:
    """Run the command, and print a known error as one line in place of a traceback."""
    collector.hold_back()
    try:
        app(prog_name="forgebot")
    except ForgebotError as error:
        sys.exit(f"forgebot: {error}")
