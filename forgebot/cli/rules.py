"""`forgebot rules` and `forgebot emit`."""

import os
import sys
import time
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote

import typer

from forgebot.cli.common import connect, settings_of
from forgebot.cli.operate import AsJson
from forgebot.cli.output import print_json
from forgebot.errors import ForgebotError

app = typer.Typer()
rules = typer.Typer(help="Explain, pause and run rules.", no_args_is_help=True)
app.add_typer(rules, name="rules")

Name = Annotated[str, typer.Argument(metavar="NAME")]
Subject = Annotated[
    str, typer.Option(help="Events with the same one share a thread. It may name an issue.")
]


@rules.command()
def explain(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    as_json: AsJson = False,
) -> None:
    """Show each rule of the config as it takes effect, with its next times."""
    from forgebot.cli import remote, rule_views
    from forgebot.features.rules import explaining

    settings, live = settings_of(context, with_secrets=False), {}
    chosen = [rule for rule in settings.rules if name is None or rule.name == name.strip().lower()]
    if name and not chosen:
        raise ForgebotError(f"no rule is called {name}")
    with suppress(remote.OutOfReach, remote.Refused), connect(context) as gateway:
        live = {rule["name"]: rule for rule in gateway.get("/v1/rules")["rules"]}
    now = time.time()
    found = [live.get(rule.name, {}) | explaining.explain(settings, rule, now) for rule in chosen]
    print_json(found) if as_json else rule_views.explained(found)


@rules.command()
def pause(
    context: typer.Context,
    name: Name,
    reason: Annotated[str, typer.Option(help="Shown with the pause.")] = "",
    until: Annotated[
        str | None, typer.Option(help="A span such as 2h, a time of day, or an ISO date and time.")
    ] = None,
) -> None:
    """Start nothing for a rule. Its events wait, and its cron times are left out."""
    from forgebot.cli import rule_views

    end = None if until is None else rule_views.moment_in(until, time.time())
    done = _act(context, name, "pause", reason=reason, until=end)
    print(f"Paused {done['rule']}{rule_views.until(done['until'])}. Its events wait meanwhile.")


@rules.command()
def resume(
    context: typer.Context,
    name: Name,
    drop: Annotated[bool, typer.Option("--drop", help="Discard the events that wait.")] = False,
) -> None:
    """End a rule's pause."""
    done = _act(context, name, "resume", drop=str(drop).lower())
    count = f"dropped: {done['dropped']}" if drop else f"waiting: {done['waiting']}"
    print(f"Resumed {done['rule']}. Events {count}.")


@rules.command()
def run(context: typer.Context, name: Name, subject: Subject = "") -> None:
    """Run a rule once now, even while it is paused."""
    done = _act(context, name, "run", subject=subject)
    print(f"Queued a run of {done['rule']}. `forgebot status` follows it.")


def _act(context: typer.Context, name: str, action: str, **query: str | int | None) -> Any:
    if not name.strip(" .") or "/" in name:
        raise ForgebotError(f"no rule is called {name!r}")
    with connect(context) as gateway:
        return gateway.act("POST", f"/v1/rules/{quote(name, errors='replace')}/{action}", **query)


@app.command()
def emit(
    context: typer.Context,
    kind: Annotated[
        str,
        typer.Argument(
            metavar="[TYPE]", help="Such as alert.fired. With none, the source maps --data."
        ),
    ] = "",
    source: Annotated[str, typer.Option(help="Default: every source.")] = "",
    subject: Subject = "",
    data: Annotated[str | None, typer.Option(help="JSON or text; - is standard input.")] = None,
    event_id: Annotated[str, typer.Option("--id", help="An id counts once.")] = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say which rules would take it.")
    ] = False,
) -> None:
    """Send an event to the rules."""
    from forgebot.cli import rule_views
    from forgebot.features.rules import events, explaining, mapping, matching

    settings, source = settings_of(context, with_secrets=False), source.strip().lower()
    if source and source not in (known := settings.source_names()):
        raise ForgebotError(f"no source is called {source}; expected {', '.join(known)}")
    if data == "-":
        data = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    given: dict[str, Any]
    if kind:
        is_json = data and data.lstrip().startswith(("{", "["))
        given = {"id": os.urandom(8).hex(), "type": kind}
        given["data"] = events.parse(data) if data and is_json else data
    elif data and source in settings.sources and (expressions := settings.sources[source].map):
        given = events.parse(mapping.mapped(data, source, expressions).as_json())
    else:
        raise ForgebotError("give a TYPE, or a sample as --data and a --source that has a map")
    given |= {key: value for key, value in (("id", event_id), ("subject", subject)) if value}
    event = events.from_json(given, source)
    if dry_run:
        if not kind:
            print_json(given)
        takers = matching.takers(settings, event)
        rule_views.rehearsed([explaining.explain(settings, rule, time.time()) for rule in takers])
        return
    with connect(context) as gateway:
        rule_views.emitted(gateway.post("/v1/emit", given | {"source": source}))
