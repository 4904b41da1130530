"""The operator's commands. They ask the running gateway, through its API."""

import os
from enum import StrEnum
from typing import Annotated

import typer

from forgebot.cli.common import config_path, connect, settings_of
from forgebot.cli.output import print_json, progress, say

app = typer.Typer()

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Thread = Annotated[
    str, typer.Argument(metavar="THREAD", help="[FORGE:]OWNER/REPO#NUMBER, its URL, or an id.")
]


class Result(StrEnum):
    """The values of `forgebot runs --result`."""

    done = "done"
    failed = "failed"
    cancelled = "cancelled"


class Grouping(StrEnum):
    """The values of `forgebot usage --by`."""

    day = "day"
    agent = "agent"
    user = "user"
    repo = "repo"


@app.command()
def status(
    context: typer.Context,
    as_json: AsJson = False,
    everything: Annotated[bool, typer.Option("--all", help="List every idle thread too.")] = False,
) -> None:
    """Show what every thread, agent, host and forge is doing."""
    from forgebot.cli import views

    with connect(context) as gateway:
        if as_json:
            print_json(gateway.state())
            return
        state = gateway.state(state=None if everything else "active")
        if not everything:
            idle = gateway.get("/v1/state", state="idle", limit=views.IDLE_SHOWN)["threads"]
            state["threads"] = list({t["id"]: t for t in state["threads"] + idle}.values())
        views.status(state, gateway.get("/v1/ignored", limit=views.IGNORED_SHOWN)["ignored"])


@app.command()
def runs(
    context: typer.Context,
    thread: Annotated[
        str | None, typer.Argument(metavar="[THREAD]", help="Only this thread's.")
    ] = None,
    result: Annotated[
        Result | None, typer.Option(case_sensitive=False, help="Only those that ended so.")
    ] = None,
    agent: Annotated[str | None, typer.Option(help="Only those that this agent had last.")] = None,
    requester: Annotated[
        str | None, typer.Option(metavar="[FORGE:]LOGIN", help="Only those that they asked for.")
    ] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    from forgebot.cli import views

    with connect(context) as gateway:
        wanted = {"thread": thread, "agent": agent, "requester": requester}
        found = gateway.collect("/v1/runs", "runs", limit, result=result and result.value, **wanted)
    print_json(found["runs"]) if as_json else views.runs(found["runs"])


@app.command()
def why(
    context: typer.Context,
    run: Annotated[
        str, typer.Argument(metavar="RUN", help="A run's id, or a thread for its latest run.")
    ],
    as_json: AsJson = False,
) -> None:
    """Tell a run's whole story, or why a mention started none."""
    from forgebot.cli import remote, views

    with connect(context) as gateway:
        try:
            story = gateway.collect("/v1/run", "timeline", name=run)
        except remote.Refused as error:
            ignored = gateway.get("/v1/ignored", q=run)["ignored"] if error.status == 404 else []
            if not ignored:
                raise
            story = {"id": None, "ignored": ignored}
        else:
            story["ignored"] = [
                mention
                for ref in story["thread"]["aliases"]
                for mention in gateway.get("/v1/ignored", q=ref)["ignored"]
            ]
    print_json(story) if as_json else views.story(story)


@app.command()
def usage(
    context: typer.Context,
    days: Annotated[int, typer.Option(min=1, max=366, help="Counting today, in UTC.")] = 7,
    by: Annotated[
        Grouping, typer.Option(case_sensitive=False, help="What each row sums.")
    ] = Grouping.day,
    as_json: AsJson = False,
) -> None:
    """Show runs, tokens and cost."""
    from forgebot.cli import views

    with connect(context) as gateway:
        spent = gateway.get("/v1/usage", days=days, by=by.value)
    print_json(spent) if as_json else views.usage(spent)


@app.command()
def stop(context: typer.Context, thread: Thread) -> None:
    """End a thread's run and drop what it has queued."""
    from forgebot.cli import remote

    with connect(context) as gateway, progress() as report:
        before = gateway.act("POST", "/v1/thread/stop", name=thread)
        for now in gateway.watch("/v1/thread", name=before["id"]):
            if remote.has_stopped(before, now):
                break
            report(f"Waiting for run {now['run']} to close")
    if before["state"] == "idle" and now["run"] == before["run"]:
        say(f"Nothing was running in {before['ref']}.")
    else:
        say(f"Stopped {before['ref']}.")


@app.command()
def pause(
    context: typer.Context,
    wait: Annotated[bool, typer.Option("--wait", help="Return when no run is left.")] = False,
) -> None:
    """Let runs finish and queue the rest, as for an upgrade of the bridge."""
    with connect(context) as gateway, progress() as report:
        gateway.act("POST", "/v1/pause")
        for state in gateway.watch("/v1/state", limit=1):
            left = sum(host["used"] for host in state["hosts"])
            if not (wait and left):
                break
            report(f"Paused. Waiting for the runs under way: {left}")
    say(f"Paused until `forgebot resume`. Runs still under way: {left}.")


@app.command()
def resume(context: typer.Context) -> None:
    """Start runs again after a pause."""
    with connect(context) as gateway:
        before = gateway.get("/v1/state", limit=1)
        gateway.act("POST", "/v1/resume")
    queued = before["counts"]["queued"]
    print(f"Resumed. Threads that were queued: {queued}." if before["paused"] else "Not paused.")


@app.command()
def attach(
    context: typer.Context,
    thread: Thread,
    readonly: Annotated[bool, typer.Option("--readonly", "-r", help="Watch only.")] = False,
) -> None:
    """Join a thread's session, or open one on its workspace and conversation."""
    from forgebot.cli import sessions

    if not os.access(config := config_path(context), os.R_OK):
        sessions.attach_without_config(config, thread, readonly=readonly)
    sessions.attach(settings_of(context, with_secrets=False), thread, readonly=readonly)


@app.command()
def login(
    context: typer.Context,
    agent: Annotated[str, typer.Argument(metavar="AGENT")],
    host: Annotated[str | None, typer.Option(help="Needed where there are several.")] = None,
) -> None:
    """Run an agent's own login in the agent account."""
    from forgebot.cli import sessions

    settings = settings_of(context, with_secrets=False)
    raise typer.Exit(sessions.login(settings, agent.lower(), host and host.lower()))
