"""The commands that set an installation up and keep it sound."""

import typer

from forgebot.cli import doctor, init, upkeep

app = typer.Typer()
for group in (init, doctor, upkeep):
    app.add_typer(group.app)
