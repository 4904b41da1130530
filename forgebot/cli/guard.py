"""`forgebot guard`: keeps an outside agent's clone to a room's file claims."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from forgebot.cli.common import config_path, settings_of
from forgebot.cli.operate import AsJson
from forgebot.cli.output import one_line, say
from forgebot.errors import ForgebotError

app = typer.Typer(
    name="guard", help="Hold this clone to a room's file claims.", no_args_is_help=True
)

Agent = Annotated[str, typer.Option(metavar="NAME", help="The agent's name in the room.")]
BLOCKS_THE_EDIT = 2
"""The exit status that makes Claude Code refuse an edit. With any other, it goes on."""


@contextmanager
def _file_errors() -> Iterator[None]:
    """Report a file system error as a plain message."""
    try:
        yield
    except OSError as error:
        raise ForgebotError(str(error)) from None


@app.command()
def install(
    context: typer.Context,
    session_id: Annotated[
        str,
        typer.Option(
            envvar="FORGEBOT_SESSION_ID",
            prompt="The room's secret",
            hide_input=True,
            help="The room's secret. It is asked for if it is not given.",
        ),
    ],
    url: Annotated[str, typer.Option(help="The gateway. Default: the config's.")] = "",
    agent: Agent = "",
    claude: Annotated[bool, typer.Option(help="Also install Claude Code's hooks.")] = True,
) -> None:
    """Refuse commits, and Claude Code's edits, to files that another member holds."""
    from forgebot.features.rooms import guard

    if not url:
        if not config_path(context).exists():
            raise ForgebotError("give the gateway's address with --url")
        server = settings_of(context, with_secrets=False).server
        url = server.public_url or server.listen.local_url
    if not (secret := re.search(r"forgebot_room_\w+", session_id, re.ASCII)):
        raise ForgebotError("that is no room's secret. `forgebot room invite ROOM` prints one.")
    link = guard.GuardSettings(
        url.strip().rstrip("/").removesuffix("/mcp"), secret[0], agent.strip()
    )
    with _file_errors():
        clone, room = guard.Clone(Path.cwd()), guard.ask(link, [])["room"]
        for line in clone.install(link, claude=claude):
            say(line)
    who = link.agent or "whoever FORGEBOT_AGENT names"
    say(f"This clone follows the claims of the room {room}, as {who}.")


@app.command()
def uninstall() -> None:
    """Remove the hooks and the stored secret."""
    from forgebot.features.rooms import guard

    with _file_errors():
        guard.Clone(Path.cwd()).uninstall()
    print("This clone has no guard now.")


@app.command()
def check(
    paths: Annotated[list[Path] | None, typer.Argument(help="Default: what is staged.")] = None,
    agent: Agent = "",
    as_json: AsJson = False,
) -> None:
    """Exit with 1 if another member holds any of these files, or the room is paused."""
    from forgebot.features.rooms import guard

    with _file_errors():
        clone = guard.Clone(Path.cwd())
        if outside := [path for path in paths or () if clone.within(path) is None]:
            raise ForgebotError(f"{outside[0]} is outside this clone. Give a path within it.")
        names = [clone.within(path) or "" for path in paths] if paths else clone.staged()
        try:
            answer = guard.ask(clone.link(), names, agent)
        except guard.Unreachable as error:
            print(f"forgebot guard: nothing was checked, since {error}", file=sys.stderr)
            answer = {"status": "unreachable", "blocked": [], "agent": agent}
    objections = guard.objections(answer)
    if as_json:
        print(json.dumps(answer))
    elif objections:
        print("\n".join(map(one_line, objections)), file=sys.stderr)
    sys.exit(1 if objections else 0)


@app.command(hidden=True)
def claude_hook() -> None:
    """Check one edit for Claude Code's PreToolUse hook."""
    from forgebot.features.rooms import guard

    try:
        event = json.load(sys.stdin.buffer)
        given, here = event["tool_input"], Path(event.get("cwd") or ".")
        path = here / (given.get("file_path") or given["notebook_path"])
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ForgebotError("this command reads Claude Code's PreToolUse event") from None
    try:
        # The file's own clone decides, wherever the agent stands.
        clone = guard.Clone(next(each for each in path.resolve().parents if each.is_dir()))
        link, name = clone.link(), clone.within(path)
    except (ForgebotError, OSError):
        return
    try:
        objections = guard.objections(guard.ask(link, [name])) if name else []
    except guard.Unreachable:
        raise
    except ForgebotError as error:
        objections = [f"Tell your user: {error}"]
    if objections:
        print("\n".join(objections), file=sys.stderr)
        sys.exit(BLOCKS_THE_EDIT)
