"""`forgebot environment`: proposes, builds, shows and drops a repository's environment."""

import sys
import time
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from forgebot.cli.common import connect
from forgebot.cli.operate import AsJson
from forgebot.cli.output import Json, lines, print_json, say

if TYPE_CHECKING:
    from forgebot.cli.remote import GatewayClient

app = typer.Typer()
group = typer.Typer(no_args_is_help=True)
app.add_typer(group, name="environment", help="Try out a repository's `environment` table.")

Repo = Annotated[str, typer.Argument(metavar="REPO", help="OWNER/NAME, or FORGE:OWNER/NAME.")]
Host = Annotated[
    str | None, typer.Option(metavar="NAME", help="Default: each host that the repository may use.")
]
PATH = "/v1/environment"


@group.command()
def suggest(context: typer.Context, repo: Repo) -> None:
    """Propose a table for the repository's .forgebot.toml."""
    with connect(context) as gateway:
        found = gateway.get(f"{PATH}/suggestion", repo=repo)
    print(lines(found["table"]), end="")
    advice = f"Add this to .forgebot.toml on {found['branch']}, then try `environment build`."
    print(lines(advice), file=sys.stderr)


@group.command()
def build(context: typer.Context, repo: Repo, host: Host = None) -> None:
    """Build the default branch's environment afresh, and show the log."""
    with connect(context) as gateway:
        start, statuses = partial(gateway.act, "POST", f"{PATH}/build", repo=repo), []
        for started in start(host=host)["builds"]:
            while not started["is_new"]:
                say("An earlier build is under way, and ends first.")
                _follow(gateway, started)
                [started] = start(host=started["host"])["builds"]
            statuses.append(_follow(gateway, started))
    sys.exit(1 if any(statuses) else 0)


def _follow(gateway: "GatewayClient", started: Json) -> int:
    say(f"Building on {started['host']}. Ctrl-C leaves it running.")
    shown = 0
    while True:
        log = gateway.get(f"{PATH}/log", id=started["id"], session=started["session"])
        text = log["text"].replace("\r", "")
        print(lines(text[shown:]), end="", flush=True)
        shown, status = len(text), log["status"]
        if status is not None:
            if status:
                say(f"The build on {started['host']} has failed.")
            return int(status)
        time.sleep(0.5)


@group.command()
def show(context: typer.Context, repo: Repo, host: Host = None, as_json: AsJson = False) -> None:
    """Show each host's builds, with the log of the latest."""
    from rich.filesize import decimal

    from forgebot.reports import words

    with connect(context) as gateway:
        found = gateway.get(PATH, repo=repo, host=host)
    if as_json:
        print_json(found)
        return
    if not found["is_sealed"]:
        say("Runs here are not sealed, so `setup` runs in each workspace.")
    for each in found["hosts"]:
        name = each["host"]
        if each["error"]:
            say(f"{name}: cannot be asked: {each['error']}")
        elif each["is_busy"] or not each["builds"]:
            say(f"{name}: {'a build is under way' if each['is_busy'] else 'no build'}.")
        for made in each["builds"]:
            error = made["error"].partition("\n")[0]
            result = f"failed. {error}" if error else f"ready, {decimal(made['size'])}."
            when = f"{words.relative(made['at'], time.time())} in {made['seconds']:.0f} s"
            say(f"{name}: {made['commit'][:10]}, built {when}: {result}")
        if each["builds"]:
            print(lines(each["builds"][0]["log"]), end="")


@group.command()
def drop(context: typer.Context, repo: Repo, host: Host = None) -> None:
    """Remove the builds. Threads keep their copies, and the next new one builds again."""
    with connect(context) as gateway:
        hosts = gateway.act("DELETE", PATH, repo=repo, host=host)["hosts"]
    for each in hosts:
        busy = "a build is being made or copied. Try again later." if each["is_busy"] else ""
        done = "dropped." if each["builds"] else "no build."
        say(f"{each['host']}: {each['error'] or busy or done}")
    sys.exit(1 if any(each["error"] or each["is_busy"] for each in hosts) else 0)
