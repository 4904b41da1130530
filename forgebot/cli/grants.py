"""The hosts that people have allowed for sealed runs."""

import time
from typing import Annotated
from urllib.parse import quote

import typer

from forgebot.cli.common import connect
from forgebot.cli.operate import AsJson
from forgebot.cli.output import print_json, say, table

app = typer.Typer()


@app.command()
def grants(
    context: typer.Context,
    revoke: Annotated[
        str | None, typer.Option(metavar="ID", help="Close this one, in live runs too.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the hosts that were allowed in threads, or revoke one."""
    from forgebot.reports import words

    with connect(context) as gateway:
        if revoke is not None:
            gone = gateway.act("DELETE", f"/v1/grants/{quote(revoke.strip() or '-', safe='')}")
            said = f"Revoked {gone['host']} for {gone['thread'] or gone['repo']}."
            print_json(gone) if as_json else say(said)
            return
        found, now = gateway.collect("/v1/grants", "grants")["grants"], time.time()
    if as_json:
        print_json(found)
    elif not found:
        say("No host has been allowed in a thread.")
    else:
        rows = (
            [
                g["id"],
                g["host"],
                g["thread"] or g["repo"],
                g["person"],
                words.relative(g["at"], now),
            ]
            for g in found
        )
        table(["grant", "host", "for", "by", "when"], rows)
