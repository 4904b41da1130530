"""What `forgebot-agent` can do both as a command and as an MCP tool. Each returns the answer."""

import json
import os
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from forgebot_agents.tool.client import ToolError, call_api


class ForgeAnswer(NamedTuple):
    """The forge's answer to an API call, with a word on further pages and on failure, if any."""

    content: bytes
    paging: str
    failure: str


def checks(logs: bool = False) -> str:
    """Return the CI results of the checked-out commit."""
    query = {"commit": git("rev-parse", "HEAD")} | ({"logs": "1"} if logs else {})
    return call_api("checks", query=query).text


def reply(text: str, to: str | None = None) -> str:
    """Post a comment in the thread, or in the discussion of the inline comment with the id `to`."""
    return call_api("reply", {"key": os.urandom(16).hex(), "text": text, "to": to}).text


def label(names: Sequence[str] = (), remove: bool = False) -> str:
    """Add or remove the thread's labels, or list the repository's if none is named."""
    return call_api("label", {"names": names, "remove": remove}).text


def ask(question: str, options: Sequence[str] = ()) -> str:
    """Ask a person a question, whose answer starts a later turn."""
    return call_api("ask", {"text": question, "options": options}).text


def allow(host: str, reason: str) -> str:
    """Ask a person to let a sealed run reach a host."""
    return call_api("allow", {"host": host, "reason": reason}).text


def later(delay: str, note: str) -> str:
    """Schedule a later run of this thread with a note."""
    return call_api("later", {"key": os.urandom(16).hex(), "delay": delay, "note": note}).text


def api(method: str, path: str, body: str) -> ForgeAnswer:
    """Call the forge's API through the gateway. `body` is JSON, or empty."""
    try:
        parsed = json.loads(body) if body.strip() else None
    except (ValueError, RecursionError) as error:
        raise ToolError(f"the body is not JSON: {error}") from None
    call = {"method": method.upper(), "path": path, "body": parsed}
    headers, content = call_api("api", call, repeatable=call["method"] == "GET")
    total, status = headers["x-total-count"] or headers["x-total"], int(headers["forge-status"])
    return ForgeAnswer(
        content,
        paging=f"{total} in all; ask for more with ?page=N" if total else "",
        failure=f"the forge answered {status}" if status >= 300 else "",
    )


def git(*arguments: str) -> str:
    """Run git in the current folder and return its output, or raise ToolError."""
    done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ToolError(done.stderr.strip())
    return done.stdout.strip()
