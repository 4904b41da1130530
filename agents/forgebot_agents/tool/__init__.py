"""`forgebot-agent`, the command with which an agent reads and answers its thread.

Agents run it often, so it imports only the standard library.
"""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from forgebot_agents.tool import commands, room, thread
from forgebot_agents.tool.client import ToolError, call_api

MAX_ATTACHMENTS = 50


def view(_: argparse.Namespace) -> None:
    """Print the thread, and save its attachments in the temporary folder."""
    found = json.loads(call_api("view").content)
    print(found["text"])
    folder = Path(tempfile.gettempdir()) / "attachments"
    if found["attachments"]:
        print("\n# Attachments")
        folder.mkdir(exist_ok=True)
    for index, item in enumerate(found["attachments"][-MAX_ATTACHMENTS:], 1):
        name = re.sub(r"[^\w.-]+", "_", item["name"])[-60:]
        path = folder / f"{index}-{name}"
        try:
            path.write_bytes(call_api("attachment", query=item["query"]).content)
            print(f"- {item['url']} is saved as {path}")
        except ToolError as error:
            print(f"- {item['url']} could not be saved: {error}")


def checks(options: argparse.Namespace) -> None:
    """Print the CI results of the checked-out commit."""
    _show(commands.checks(options.logs))


def reply(options: argparse.Namespace) -> None:
    """Post a comment in the thread, uploading any attachments first."""
    parts = [_text(options.file)]
    for path in options.attach:
        shown = call_api("attachment", path.read_bytes(), {"name": path.name}, repeatable=False)
        parts.append(shown.text)
    _show(commands.reply("\n\n".join(parts), options.to))


def pull_request(options: argparse.Namespace) -> None:
    """Open a pull request from the current branch, which must be pushed, or change the open one."""
    update = options.update or options.draft is False
    if not (update or options.title):
        raise ToolError("a new pull request needs a --title")
    branch = commands.git("branch", "--show-current")
    if not branch:
        raise ToolError("no branch is checked out")
    proposal = {name: getattr(options, name) for name in ("title", "base", "draft", "partial")}
    if not update or options.draft is False:
        _require_pushed(branch)
    if not update:
        own = commands.git("rev-list", "HEAD", "--not", "--exclude=*/forgebot/*", "--remotes", "--")
        proposal["first_commit"] = first = own.rpartition("\n")[2]
        proposal["earlier_forms"] = _earlier_forms(first) if first else []
    # A bare `--ready` must not wait for input that never comes.
    text = _text(options.file) if options.update or options.file or not update else ""
    answer = call_api("pr", proposal | {"text": text, "head": branch, "update": update})
    _show(answer.content)
    if notice := answer.headers["forgebot-notice"]:
        print(f"forgebot-agent: {notice}", file=sys.stderr)


def _earlier_forms(commit: str) -> list[str]:
    """List the commits that an amend or a rebase has turned into this one, the oldest five."""
    log = ("log", "--no-show-signature", "--format=%H %at %s")
    label = commands.git(*log, "-1", commit, "--").partition(" ")[2]
    rows = (row.partition(" ") for row in commands.git(*log, "-g", "HEAD", "--").split("\n"))
    return [*dict.fromkeys(each for each, _, its in rows if its == label and each != commit)][-5:]


def _require_pushed(branch: str) -> None:
    pushed = commands.git("ls-remote", "origin", f"refs/heads/{branch}").split()
    if pushed[:1] != [commands.git("rev-parse", "HEAD")]:
        raise ToolError(f"{branch} is not pushed as it stands. Run `git push origin HEAD` first.")


def label(options: argparse.Namespace) -> None:
    """Add or remove the thread's labels, or list the repository's."""
    _show(commands.label(options.names, options.remove))


def question(options: argparse.Namespace) -> None:
    """Ask a person a question, whose answer starts a later turn."""
    _show(commands.ask(options.question or _text(None), options.option))


def allow(options: argparse.Namespace) -> None:
    """Ask a person to let this sealed run reach a host."""
    _show(commands.allow(options.host, " ".join(options.reason)))


def later(options: argparse.Namespace) -> None:
    """Schedule a later run of this thread with a note."""
    _show(commands.later(options.delay, options.note))


def api(options: argparse.Namespace) -> None:
    """Call the forge's API through the gateway and print the answer."""
    takes_body = options.file or options.method.upper() in ("POST", "PUT", "PATCH")
    body = options.data or (_text(options.file) if takes_body else "")
    answer = commands.api(options.method, options.path, body)
    _show(answer.content)
    if answer.paging:
        print(answer.paging, file=sys.stderr)
    if answer.failure:
        raise ToolError(answer.failure)


def _text(path: Path | None) -> str:
    """Read a file, or standard input if there is no path or it is `-`."""
    if path and str(path) != "-":
        content = path.read_bytes()
    else:
        content = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    return content.decode("utf-8-sig", errors="replace")


def _show(answer: str | bytes) -> None:
    sys.stdout.buffer.write(answer.encode() if isinstance(answer, str) else answer)
    sys.stdout.buffer.flush()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="forgebot-agent", description="Read and answer the thread that this run works on."
    )
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Any, summary: str, reads: str = "") -> argparse.ArgumentParser:
        sub = subcommands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(action=action)
        if reads:
            sub.add_argument(
                "--file", type=Path, help=f"read {reads} here, not from standard input"
            )
        return sub

    def either(sub: argparse.ArgumentParser, yes: str, if_yes: str, no: str, if_no: str) -> None:
        pair = sub.add_mutually_exclusive_group()
        pair.add_argument(f"--{yes}", action="store_const", const=True, help=if_yes)
        pair.add_argument(f"--{no}", dest=yes, action="store_const", const=False, help=if_no)

    command("view", view, "show the thread, and save its attachments")
    sub = command("checks", checks, "show the CI results")
    sub.add_argument("--logs", action="store_true", help="with the logs of failed checks")
    sub = command("reply", reply, "answer where the question was asked", "the text")
    sub.add_argument("--attach", type=Path, action="append", default=[], metavar="FILE")
    sub.add_argument("--to", metavar="ID", help="answer this inline comment in its discussion")
    sub = command("pr", pull_request, "open a pull request from the pushed branch", "its text")
    sub.add_argument("--title")
    sub.add_argument("--update", action="store_true", help="change the open one's title or text")
    either(sub, "draft", "it is not ready for review", "ready", "the open draft is ready")
    either(sub, "partial", "merging leaves the issue open", "complete", "merging closes the issue")
    sub.add_argument("--base", help="the branch to merge into, if not this work's base")
    sub = command("label", label, "label this thread; with no name, list the labels")
    sub.add_argument("names", metavar="NAME", nargs="*")
    sub.add_argument("--remove", action="store_true", help="take them off instead")
    sub = command("ask", question, "ask a person; then end your turn, and the answer wakes you")
    sub.add_argument("question", metavar="QUESTION", nargs="?", help="default: standard input")
    sub.add_argument("--option", action="append", default=[], help="one answer to offer")
    sub = command("allow", allow, "ask a person to let this sealed run reach a host")
    sub.add_argument("host", metavar="HOST")
    sub.add_argument("reason", metavar="REASON", nargs="+", help="what you need from it")
    sub = command("later", later, "be woken later with a note")
    sub.add_argument("delay", metavar="DELAY", help="such as 30m, 1h30m or 2d")
    sub.add_argument("note", metavar="NOTE")
    sub = command("api", api, "call the forge's API within this repository", "the JSON body")
    sub.add_argument("method", metavar="METHOD")
    sub.add_argument("path", metavar="PATH", help="such as issues/7/comments")
    sub.add_argument("--data", metavar="JSON", help="the body, in place of standard input")
    sub = command("room", room.run, "call a tool of this repository's room; with none, list them")
    sub.add_argument("tool", metavar="TOOL", nargs="?")
    sub.add_argument("arguments", metavar="JSON", nargs="?", default="", help="- is standard input")
    sub.add_argument("--attach", type=Path, action="append", metavar="FILE", help="to a message")
    sub.add_argument("--json", action="store_true", help="print only the data")
    sub.add_argument("--fetch", metavar="ID", help="print an attachment")
    sub.add_argument("--mcp", action="store_true", help="serve the tools over MCP, on pipes")
    sub = command("thread", thread.run, "serve these commands and git's history as MCP tools")
    sub.add_argument("--mcp", action="store_true", required=True, help="on pipes")
    sub.add_argument("--checkout", default=".", help="the folder in which git runs")
    sub.add_argument("--allow", nargs="*", default=[], metavar="TOOL", help="those that write")
    return parser


def main() -> None:
    options, rest = (parser := _parser()).parse_known_args()
    if options.action is room.run and len(rest) == 1 and not options.arguments:
        options.arguments = rest.pop()  # argparse looks for no positional after an option.
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        options.action(options)
    except (ToolError, OSError) as error:
        sys.exit(f"forgebot-agent: {error}")
