"""`forgebot outcomes`, which tells what became of the bot's pull requests."""

from enum import StrEnum
from typing import Annotated

import typer

from forgebot.cli.common import connect
from forgebot.cli.operate import AsJson
from forgebot.cli.output import Json, print_json, say, table

app = typer.Typer()


class Dimension(StrEnum):
    """The values of `forgebot outcomes --by`."""

    agent = "agent"
    model = "model"
    user = "user"
    repo = "repo"


@app.command()
def outcomes(
    context: typer.Context,
    days: Annotated[int, typer.Option(min=1, max=366, help="Counting today, in UTC.")] = 30,
    by: Annotated[
        Dimension, typer.Option(case_sensitive=False, help="What each row sums.")
    ] = Dimension.agent,
    as_json: AsJson = False,
) -> None:
    """Show pull requests opened, merged and closed, and what a merge takes and costs."""
    with connect(context) as gateway:
        found = gateway.get("/v1/outcomes", days=days, by=by.value)
    if as_json:
        print_json(found["rows"])
    elif found["rows"]:
        counts = [by.value, "opened", "merged", "closed"]
        means = ["merge rate", "time to merge", "rounds", "cost per merge"]
        table([*counts, *means], map(_cells, [*found["rows"], found["total"]]))
    else:
        say("No pull requests in this period.")
    if unread := found["unread"]:
        note = f"Still to be read from the forge, from before the upgrade: {unread:,}."
        typer.echo(note, err=True)


def _cells(row: Json) -> list[str]:
    from forgebot.reports import outcome_words

    said = outcome_words.of(row)
    counts = (f"{row[name]:,}" for name in ("opened", "merged", "closed"))
    return [row["key"], *counts, said["rate"], said["time"], said["rounds"], said["cost"]]
