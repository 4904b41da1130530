"""`forgebot check` and `forgebot hook add`."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from forgebot.cli.common import config_path, settings_of
from forgebot.errors import ForgebotError

app = typer.Typer()
hook = typer.Typer(help="Manage the forge's webhooks.", no_args_is_help=True)
app.add_typer(hook, name="hook")


@app.command()
def check(
    context: typer.Context,
    draft: Annotated[
        Path | None,
        typer.Argument(metavar="[DRAFT]", help="A new config, or only rules and sources to add."),
    ] = None,
) -> None:
    """Check the config and its secrets, without contacting anything."""
    from forgebot.config.load import load_draft

    settings = load_draft(draft, config_path(context)) if draft else settings_of(context)
    print(f"{draft or config_path(context)} is valid.")
    for name, forge in settings.forges.items():
        ways = [f"webhooks at /webhooks/{name}"] if forge.webhook_secret else []
        ways += [f"polling every {forge.poll_seconds:g} s"] if forge.poll_seconds else []
        print(f"Forge {name}: {forge.kind} at {forge.url}, {' and '.join(ways)}")
    print(f"Agents: {', then '.join(settings.runs.sequence)}")
    if settings.rules:
        print(f"Rules: {', '.join(rule.name for rule in settings.rules)}")


@hook.command()
def add(
    context: typer.Context,
    target: Annotated[str, typer.Argument(metavar="REPO_OR_ORG", help="[FORGE:]OWNER[/NAME]")],
    url: Annotated[
        str | None, typer.Option(help="Where the forge reaches the gateway. Default: public_url.")
    ] = None,
) -> None:
    """Create or repair a webhook.

    It takes a one-off token of someone who may manage hooks, from $FORGEBOT_HOOK_TOKEN, a prompt or
    standard input. That token is not stored.
    """
    from forgebot import forges
    from forgebot.ops.install import container

    settings = settings_of(context, with_secrets=False)
    name, target = _forge_and_target(target, list(settings.forges))
    if not settings.forges[name].webhook_secret:
        raise ForgebotError(f"forges.{name} has no webhook_secret, so it takes no webhooks")
    nearby = container.address_for(settings.forges[name].url) or settings.server.listen.local_url
    base = url or settings.server.public_url or nearby
    address = f"{base.rstrip('/').removesuffix(f'/webhooks/{name}')}/webhooks/{name}"
    token = _one_off_token()

    async def ensure() -> str:
        forge = forges.connect(name, settings.forges[name])
        try:
            return await forge.ensure_hook(target.strip("/"), address, token)
        finally:
            await forge.close()

    print(f"The webhook of {target} was {asyncio.run(ensure())}. It delivers to {address}")


def _forge_and_target(given: str, forges: list[str]) -> tuple[str, str]:
    """Split `[FORGE:]TARGET`. The forge may be left out if there is only one."""
    name, _, target = given.rpartition(":")
    if (name := name.lower() or ("" if forges[1:] else forges[0])) not in forges:
        raise ForgebotError(f"write FORGE:{target}, with one of {', '.join(forges)}")
    return name, target


def _one_off_token() -> str:
    """Read a token that may manage webhooks from the environment, a prompt or a pipe."""
    token = os.environ.get("FORGEBOT_HOOK_TOKEN")
    if not token and sys.stdin.isatty():
        token = typer.prompt("A token that may manage its webhooks", hide_input=True)
    token = (token or sys.stdin.readline()).strip()
    if not (token and token.isascii()):
        raise ForgebotError("give a token on standard input or in FORGEBOT_HOOK_TOKEN")
    return token
