"""Questions and notifications, for the operator and for outside scripts."""

import math
import os
import sys
import time
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from forgebot.cli.common import connect, settings_of
from forgebot.cli.operate import AsJson
from forgebot.cli.output import Json, lines, one_line, print_json, progress, say
from forgebot.errors import ForgebotError

if TYPE_CHECKING:
    from forgebot.cli.remote import GatewayClient

app = typer.Typer()

CLOSED, STILL_OPEN = 3, 4
"""The exit statuses of a command that waited for an answer and got none."""
POLL_SECONDS = 30


def _finite(seconds: float | None) -> float | None:
    if not math.isfinite(seconds or 0):
        raise typer.BadParameter("expected a number of seconds; --wait has no limit")
    return seconds


Id = Annotated[str, typer.Argument(metavar="ID", help="As `forgebot inbox` shows it.")]
Text = Annotated[str | None, typer.Argument(metavar="[TEXT]", help="Default: standard input.")]
Channels = Annotated[
    list[str] | None, typer.Option("--channel", metavar="NAME", help="Default: every channel.")
]
Wait = Annotated[bool, typer.Option("--wait", help="Wait for the answer, and print only that.")]
Timeout = Annotated[
    float | None,
    typer.Option(min=0, callback=_finite, metavar="SECONDS", help="Wait, but at most this long."),
]


@app.command()
def inbox(
    context: typer.Context,
    name: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Only this one, open or not.")
    ] = None,
    wait: Wait = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """List the open questions, oldest first."""
    from forgebot.cli import views

    waits = wait or timeout is not None
    if waits and not name:
        raise typer.BadParameter("give the ID of the question to wait for")
    with connect(context) as gateway:
        if name is None:
            found = gateway.collect("/v1/questions", "questions")["questions"]
            print_json(found) if as_json else views.inbox(found)
            return
        question = gateway.get(path_of(name))
        if waits:
            _await(gateway, question, timeout, as_json)
        else:
            print_json(question) if as_json else views.question(question)


@app.command()
def answer(
    context: typer.Context,
    name: Id,
    choice: Annotated[
        list[str] | None, typer.Argument(metavar="CHOICE", help="An option, or its number.")
    ] = None,
    text: Annotated[
        str, typer.Option(help="A remark on the choice, or an answer in your own words.")
    ] = "",
) -> None:
    """Answer a question. The first answer counts."""
    refuse_inside_a_run()
    body = {"choice": " ".join(choice or ()), "text": text}
    with connect(context) as gateway:
        question = gateway.post(f"{path_of(name)}/answer", body)
    say(f"Answered {question['id']}: {question['answer']}")


@app.command()
def resolve(
    context: typer.Context,
    name: Id,
    reason: Annotated[str, typer.Argument(metavar="[REASON]", show_default=False)] = "",
) -> None:
    """Close a question with no answer. No agent is woken."""
    refuse_inside_a_run()
    with connect(context) as gateway:
        question = gateway.act("POST", f"{path_of(name)}/resolve", reason=reason)
    print(f"Closed {question['id']}.")


@app.command()
def ask(
    context: typer.Context,
    text: Text = None,
    options: Annotated[
        list[str] | None, typer.Option("--option", metavar="TEXT", help="One answer to offer.")
    ] = None,
    channels: Channels = None,
    wait: Wait = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Ask a person, from a script. It prints the question's id, or with --wait the answer."""
    body = {"text": _text(text), "options": options or [], "channels": channels or None}
    with connect(context) as gateway:
        question = gateway.post("/v1/questions", body)
        if wait or timeout is not None:
            _await(gateway, question, timeout, as_json)
        else:
            print_json(question) if as_json else print(question["id"])


@app.command()
def tell(
    context: typer.Context,
    text: Text = None,
    title: Annotated[str, typer.Option(show_default=False)] = "",
    channels: Channels = None,
    key: Annotated[str, typer.Option(help="A key that was used before sends nothing.")] = "",
) -> None:
    """Send a notification, from a script. It returns once that is stored."""
    body = {"text": _text(text), "title": title, "channels": channels or None, "key": key}
    with connect(context) as gateway:
        sent = gateway.post("/v1/notifications", body)["channels"]
    print(f"Queued for {', '.join(sent)}." if sent else "That key was used, so nothing is sent.")


@app.command()
def mcp(context: typer.Context) -> None:
    """Serve status, inbox, answer, stop and emit to your own assistant, over standard input."""
    from forgebot.cli import assistant

    refuse_inside_a_run()
    assistant.server(settings_of(context, with_secrets=False).server).run()


def path_of(name: str) -> str:
    """Return a question's path in the API, refusing anything that is not an id."""
    if not name.strip().isalnum():
        raise ForgebotError(f"{name[:80]!r} is not a question's id; `forgebot inbox` lists them")
    return f"/v1/questions/{quote(name.strip())}"


def refuse_inside_a_run() -> None:
    """Keep an agent from answering questions, should it have an admin token by accident."""
    if "FORGEBOT_TOKEN" in os.environ and "FORGEBOT_GATEWAY" in os.environ:
        raise ForgebotError("a run may not answer or close questions")


def _text(given: str | None) -> str:
    """Return the argument, or read standard input if there is none."""
    if given not in (None, "-"):
        return given or ""
    if given is None and sys.stdin.isatty():
        raise typer.BadParameter("give the TEXT, as an argument or on standard input")
    return sys.stdin.buffer.read().decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _await(gateway: "GatewayClient", question: Json, timeout: float | None, as_json: bool) -> None:
    """Wait for a question to end, even across a restart of the gateway, and print its answer."""
    from forgebot.cli import remote

    name, began = question["id"], time.monotonic()
    with progress() as report:
        while question["state"] == "open":
            left = POLL_SECONDS if timeout is None else timeout - (time.monotonic() - began)
            if left <= 0:
                break
            report(f"Waiting for the answer to question {name}")
            try:
                question = gateway.get(path_of(name), wait=min(max(int(left), 1), POLL_SECONDS))
            except (remote.GatewayDown, remote.Refused) as error:
                if isinstance(error, remote.Refused) and error.status < 500:
                    raise
                report("Waiting for the gateway to come back")
                time.sleep(1)
    if as_json:
        print_json(question)
    elif question["state"] == "answered":
        print(lines(question["answer"]))
    if question["state"] == "closed":
        reason = one_line(f"{question['ended_by']} closed question {name}. {question['remark']}")
        print(f"forgebot: {reason.strip()}", file=sys.stderr)
        raise typer.Exit(CLOSED)
    if question["state"] == "open":
        advice = f"`forgebot inbox {name} --wait` waits again"
        print(f"forgebot: question {name} is still open; {advice}", file=sys.stderr)
        raise typer.Exit(STILL_OPEN)
