"""`forgebot-agent`: how an agent reads and answers its thread. Its imports stay light."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from http import client as http
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

PATIENCE_SECONDS = 90
"""For a gateway that is restarting."""
MOST_ATTACHMENTS = 50


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Answer:
    headers: http.HTTPMessage
    content: bytes


def ask(
    path: str, body: Any = None, query: Mapping[str, Any] | None = None, *, repeatable: bool = True
) -> Answer:
    return exchange(f"/agent/{path}?{urlencode(query or {})}", body, {}, repeatable=repeatable)


def exchange(path: str, body: Any, headers: Mapping[str, str], *, repeatable: bool) -> Answer:
    try:
        gateway, token = urlsplit(os.environ["FORGEBOT_GATEWAY"]), os.environ["FORGEBOT_TOKEN"]
    except KeyError:
        raise Failure("this command works only inside a forgebot run") from None
    if not (body is None or isinstance(body, bytes)):
        body = json.dumps(body).encode()
    target, headers = gateway.path + path, {**headers, "Authorization": f"Bearer {token}"}
    kind = http.HTTPSConnection if gateway.scheme == "https" else http.HTTPConnection
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            with closing(kind(gateway.netloc, timeout=300)) as connection:
                connection.request("GET" if body is None else "POST", target, body, headers)
                response = connection.getresponse()
                answer = Answer(response.headers, response.read())
        except (OSError, http.HTTPException) as error:
            problem = f"the gateway does not answer: {error}"
            may_retry = repeatable or isinstance(error, ConnectionRefusedError)
        else:
            if response.status < 300:
                return answer
            problem = answer.content.decode(errors="replace").strip()
            may_retry = repeatable and response.status == 503
        if not may_retry or time.monotonic() > deadline:
            raise Failure(problem)
        time.sleep(0.5)


def view(_: argparse.Namespace) -> None:
    thread = json.loads(ask("view").content)
    print(thread["text"])
    folder = Path(tempfile.gettempdir()) / "attachments"
    if thread["attachments"]:
        print("\n# Attachments")
        folder.mkdir(exist_ok=True)
    for index, item in enumerate(thread["attachments"][-MOST_ATTACHMENTS:], 1):
        name = re.sub(r"[^\w.-]+", "_", item["name"])[-60:]
        path = folder / f"{index}-{name}"
        try:
            path.write_bytes(ask("attachment", query=item["query"]).content)
            print(f"- {item['url']} is saved as {path}")
        except Failure as error:
            print(f"- {item['url']} could not be saved: {error}")


def checks(options: argparse.Namespace) -> None:
    query = {"commit": _git("rev-parse", "HEAD")} | ({"logs": "1"} if options.logs else {})
    _show(ask("checks", query=query))


def reply(options: argparse.Namespace) -> None:
    parts = [_text(options.file)]
    for path in options.attach:
        shown = ask("attachment", path.read_bytes(), {"name": path.name}, repeatable=False)
        parts.append(shown.content.decode())
    _show(ask("reply", {"key": os.urandom(16).hex(), "text": "\n\n".join(parts)}))


def pull_request(options: argparse.Namespace) -> None:
    branch = _git("branch", "--show-current")
    if not branch:
        raise Failure("no branch is checked out")
    pushed = _git("ls-remote", "origin", f"refs/heads/{branch}").split()
    if pushed[:1] != [_git("rev-parse", "HEAD")]:
        raise Failure(f"{branch} is not pushed as it stands. Run `git push origin HEAD` first.")
    proposal = {"title": options.title, "text": _text(options.file), "head": branch}
    _show(ask("pr", proposal | {"base": options.base}))


def label(options: argparse.Namespace) -> None:
    _show(ask("label", {"names": options.names, "remove": options.remove}))


def question(options: argparse.Namespace) -> None:
    _show(ask("ask", {"text": options.question or _text(None), "options": options.option}))


def later(options: argparse.Namespace) -> None:
    _show(ask("later", {"key": os.urandom(16).hex(), "delay": options.delay, "note": options.note}))


def api(options: argparse.Namespace) -> None:
    method = options.method.upper()
    takes_body = options.file or method in ("POST", "PUT", "PATCH")
    text = options.data or (_text(options.file) if takes_body else "")
    try:
        body = json.loads(text) if text.strip() else None
    except (ValueError, RecursionError) as error:
        raise Failure(f"the body is not JSON: {error}") from None
    call = {"method": method, "path": options.path, "body": body}
    answer = ask("api", call, repeatable=method == "GET")
    _show(answer)
    if total := answer.headers["x-total-count"] or answer.headers["x-total"]:
        print(f"{total} in all; ask for more with ?page=N", file=sys.stderr)
    if (status := int(answer.headers["forge-status"])) >= 300:
        raise Failure(f"the forge answered {status}")


def room(options: argparse.Namespace) -> None:
    from forgebot_agents.room import run

    run(options)


def _text(path: Path | None) -> str:
    if path and str(path) != "-":
        content = path.read_bytes()
    else:
        content = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    return content.decode("utf-8-sig", errors="replace")


def _show(answer: Answer) -> None:
    sys.stdout.buffer.write(answer.content)
    sys.stdout.buffer.flush()


def _git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Failure(done.stderr.strip())
    return done.stdout.strip()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="forgebot-agent", description="Read and answer the thread that this run works on."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Any, summary: str, reads: str = "") -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(action=action)
        if reads:
            sub.add_argument(
                "--file", type=Path, help=f"read {reads} here, not from standard input"
            )
        return sub

    command("view", view, "show the thread, and save its attachments")
    sub = command("checks", checks, "show the CI results")
    sub.add_argument("--logs", action="store_true", help="with the logs of failed checks")
    sub = command("reply", reply, "answer where the question was asked", "the text")
    sub.add_argument("--attach", type=Path, action="append", default=[], metavar="FILE")
    sub = command("pr", pull_request, "open a pull request from the pushed branch", "its text")
    sub.add_argument("--title", required=True)
    sub.add_argument("--base", help="the branch to merge into, if not the default one")
    sub = command("label", label, "label this thread; with no name, list the labels")
    sub.add_argument("names", metavar="NAME", nargs="*")
    sub.add_argument("--remove", action="store_true", help="take them off instead")
    sub = command("ask", question, "ask a person; then end your turn, and the answer wakes you")
    sub.add_argument("question", metavar="QUESTION", nargs="?", help="default: standard input")
    sub.add_argument("--option", action="append", default=[], help="one answer to offer")
    sub = command("later", later, "be woken later with a note")
    sub.add_argument("delay", metavar="DELAY", help="such as 30m, 1h30m or 2d")
    sub.add_argument("note", metavar="NOTE")
    sub = command("api", api, "call the forge's API within this repository", "the JSON body")
    sub.add_argument("method", metavar="METHOD")
    sub.add_argument("path", metavar="PATH", help="such as issues/7/comments")
    sub.add_argument("--data", metavar="JSON", help="the body, in place of standard input")
    sub = command("room", room, "call a tool of this repository's room; with no tool, list them")
    sub.add_argument("tool", metavar="TOOL", nargs="?")
    sub.add_argument("arguments", metavar="JSON", nargs="?", default="", help="- is standard input")
    sub.add_argument("--attach", type=Path, action="append", metavar="FILE", help="to a message")
    sub.add_argument("--json", action="store_true", help="print only the data")
    sub.add_argument("--fetch", metavar="ID", help="print an attachment")
    sub.add_argument("--mcp", action="store_true", help="serve the tools over MCP, on pipes")
    return parser


def main() -> None:
    options, rest = (parser := _parser()).parse_known_args()
    if options.action is room and len(rest) == 1 and not options.arguments:
        options.arguments = rest.pop()  # argparse looks for no positional after an option.
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        options.action(options)
    except (Failure, OSError) as error:
        sys.exit(f"forgebot-agent: {error}")
