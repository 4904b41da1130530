"""`forgebot demo`: tries the product on a throwaway forge."""

import os
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    once: Annotated[
        bool,
        typer.Option("--once", help="Exit after the pull request and its review: 0 if both exist."),
    ] = False,
    agent: Annotated[
        str | None, typer.Option(help="Use your own claude, codex, pi, opencode or gemini.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before using --agent.")] = False,
    cache: Annotated[
        Path | None, typer.Option(help="Where Gitea is installed. Default: ~/.cache/forgebot.")
    ] = None,
) -> None:
    """Try the product: an issue, a pull request and a review, on a throwaway Gitea."""
    from forgebot.ops.demo.tour import run

    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    run((cache or caches / "forgebot").absolute(), agent, once=once, confirmed=yes)
