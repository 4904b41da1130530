"""`forgebot room`: creates and oversees the rooms in which agents coordinate."""

from typing import Annotated
from urllib.parse import quote

import typer

from forgebot.cli.common import connect
from forgebot.cli.operate import AsJson
from forgebot.cli.output import Json, print_json, say, styled, table
from forgebot.errors import ForgebotError

app = typer.Typer(
    name="room", help="Make and oversee rooms, in which agents coordinate.", no_args_is_help=True
)

Name = Annotated[str, typer.Argument(metavar="NAME")]
Member = Annotated[str, typer.Argument(metavar="MEMBER")]


def _path(name: str, *more: str) -> str:
    if any(not part.strip(". ") or "/" in part for part in (name, *more)):
        raise ForgebotError("a room's name and a secret's id are not blank, and have no slash")
    return "/".join(["/v1/rooms", *(quote(part, errors="replace") for part in (name, *more))])


def _act(context: typer.Context, method: str, path: str, **query: str) -> Json:
    with connect(context) as gateway:
        return gateway.act(method, path, **query)


def _post(context: typer.Context, path: str, **body: object) -> Json:
    with connect(context) as gateway:
        return gateway.post(path, body)


def _show_secret(made: Json, as_json: bool) -> None:
    if as_json:
        return print_json(made)
    say(f"Room: {made['name']}", f", for {made['repo']}" if made["repo"] else "")
    say(f"MCP server: {made['mcp_url']}")
    say(f"session_id: {made['session_id']}")
    say(f"The secret is shown only now. Its id, for revoking it, is {made['secret_id']}.")
    return None


@app.command()
def create(
    context: typer.Context,
    name: Name,
    repo: Annotated[str | None, typer.Option(help="Its runs join: [FORGE:]OWNER/NAME.")] = None,
    approve: Annotated[
        list[str] | None,
        typer.Option(metavar="ACTION", help="An action that needs approval, such as git_push."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Open a room, and print a secret with which outside agents join it."""
    made = _post(context, "/v1/rooms", name=name, repo=repo, approvals=approve or [])
    _show_secret(made, as_json)


@app.command()
def invite(
    context: typer.Context,
    name: Name,
    label: Annotated[str, typer.Option(help="Whom it is for.")] = "",
    as_json: AsJson = False,
) -> None:
    """Print another secret for a room."""
    _show_secret(_act(context, "POST", _path(name, "secrets"), label=label), as_json)


@app.command()
def revoke(
    context: typer.Context,
    name: Name,
    secret: Annotated[str | None, typer.Argument(metavar="[SECRET_ID]")] = None,
) -> None:
    """Revoke one secret of a room, or all. Whoever joined with it is removed."""
    path = _path(name, "secrets", *([] if secret is None else [secret]))
    print(f"Secrets revoked: {_act(context, 'DELETE', path)['revoked']}.")


@app.command("list")
def listing(context: typer.Context, as_json: AsJson = False) -> None:
    """List the rooms."""
    with connect(context) as gateway:
        rooms = gateway.collect("/v1/rooms", "rooms")["rooms"]
    if as_json:
        print_json(rooms)
    elif rooms:
        columns = ("name", "status", "members", "repo", "id")
        table(columns, ([styled(room[key]) for key in columns] for room in rooms))
    else:
        print("There is no room. `forgebot room create NAME` makes one.")


@app.command()
def show(context: typer.Context, name: Name, as_json: AsJson = False) -> None:
    """Show a room's members, claims, tasks, notes, approvals, secrets and latest messages."""
    with connect(context) as gateway:
        found = gateway.get(_path(name))
    if as_json:
        return print_json(found)
    needed = ", ".join(found["requireApprovalFor"]) or "nothing"
    say(f"{found['room']['name']} is {found['status']}. Approval is needed for {needed}.")
    for part, columns in {
        "participants": ("name", "model", "status", "muted"),
        "claims": ("path", "holder", "exclusive", "reason"),
        "handoffs": ("path", "from", "to", "message"),
        "tasks": ("id", "status", "owner", "title"),
        "notes": ("id", "kind", "author", "title"),
        "approvals": ("question", "member", "action", "details"),
        "secrets": ("id", "label"),
        "messages": ("seq", "author", "text"),
    }.items():
        if rows := [[styled(row[key]) for key in columns] for row in found[part]]:
            print(f"\n{part.capitalize()}")
            table(columns, rows, prose=True)
    return None


@app.command()
def post(
    context: typer.Context,
    name: Name,
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    channel: str = "",
) -> None:
    """Write to a room as its overseer. @NAME and @all interrupt."""
    sent = _post(context, _path(name, "messages"), text=text, channel=channel)
    print(f"Sent as #{sent['seq']}.")
    if unmatched := sent.get("unmatched"):
        say(f"No member is called {', '.join(unmatched)}, so that name reached nobody.")


@app.command()
def approvals(
    context: typer.Context,
    name: Name,
    actions: Annotated[list[str] | None, typer.Argument(metavar="[ACTION]...")] = None,
) -> None:
    """Set which actions need approval, beside those of the config."""
    needed = _post(context, _path(name, "approvals"), approvals=actions or [])["approvals"]
    print(f"Approval is needed for {', '.join(needed) or 'nothing'}.")


def _on_the_room(verb: str, summary: str) -> None:
    """Register a subcommand that takes only a room's name."""

    @app.command(verb, help=summary)
    def command(context: typer.Context, name: Name) -> None:
        room = _act(context, "POST", _path(name, verb))
        print(f"{room['name']} is {room['status']}.")


def _on_a_member(verb: str, summary: str) -> None:
    """Register a subcommand that takes a room's name and a member's."""

    @app.command(verb, help=summary)
    def command(context: typer.Context, name: Name, member: Member) -> None:
        _act(context, "POST", _path(name, verb), member=member)
        print(f"{verb.capitalize()}d.")


_on_the_room("pause", "Refuse members' changes and pushes, and tell them to wait.")
_on_the_room("resume", "End a room's pause.")
_on_the_room("close", "End a room for good, with its claims and open approvals.")
_on_a_member("mute", "Keep a member from writing to the room.")
_on_a_member("unmute", "Let a member write again.")
_on_a_member("remove", "Put a member out, and release what it holds.")
