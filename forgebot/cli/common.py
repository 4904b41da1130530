"""What the subcommands share."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from forgebot.cli.remote import GatewayClient
    from forgebot.config.settings import Settings


def config_path(context: typer.Context) -> Path:
    """Return the config file that `--config` names, or else the default one."""
    from forgebot.config.load import default_path

    return context.obj or default_path()


def settings_of(context: typer.Context, *, with_secrets: bool = True) -> "Settings":
    """Load the config that this command was given."""
    from forgebot.config.load import load

    return load(config_path(context), with_secrets=with_secrets)


def connect(context: typer.Context) -> "closing[GatewayClient]":
    """Open a client for the gateway that this command's config describes."""
    from forgebot.cli.remote import GatewayClient

    return closing(GatewayClient(settings_of(context, with_secrets=False).server))
