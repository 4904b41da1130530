"""`forgebot-agent thread --mcp`: the thread's commands and git's history, as MCP tools.

No tool takes a file's path from outside the repository, since a run without a shell must not
reach the rest of the machine through them. The gateway checks the run's rights on every call.
"""

import argparse
import base64
import json
import mimetypes
import os
from functools import partial
from typing import Any

from forgebot_agents.tool import commands, history, mcp
from forgebot_agents.tool.client import ToolError, call_api
from forgebot_agents.tool.mcp import Argument, Json, Tool

IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MAX_IMAGE_BYTES = 3 * 1024 * 1024


def run(options: argparse.Namespace) -> None:
    """Serve the tools that read, and those of the writing ones that `--allow` names."""
    os.chdir(options.checkout)
    mcp.serve(partial(mcp.answer, offered(options.allow)))


def offered(allowed: list[str]) -> dict[str, Tool]:
    """Return a run's tools by name."""
    tools = TOOLS | history.TOOLS
    return {name: tool for name, tool in tools.items() if name in allowed or name not in OPTIONAL}


def _thread() -> Any:
    return json.loads(call_api("view").content)


def _view() -> str:
    thread = _thread()
    files = "".join(f"\n- {item['url']}" for item in thread["attachments"])
    return f"{thread['text']}\n\n# Attachments{files}" if files else str(thread["text"])


def _attachment(url: str) -> str | Json:
    item = next((item for item in _thread()["attachments"] if item["url"] == url), None)
    if not item:
        raise ToolError("This thread has no such attachment. `view` lists them.")
    content = call_api("attachment", query=item["query"]).content
    kind = mimetypes.guess_type(item["name"])[0]
    if kind in IMAGES and len(content) <= MAX_IMAGE_BYTES:
        return {"type": "image", "mimeType": kind, "data": base64.b64encode(content).decode()}
    if b"\0" in content:
        raise ToolError(f"Only text, and images up to {MAX_IMAGE_BYTES >> 20} MiB, can be shown.")
    return content.decode("utf-8-sig", errors="replace")


def _api(path: str, method: str = "GET", body: str = "") -> str:
    answer = commands.api(method, path, body)
    text = "\n".join(filter(None, [answer.content.decode(errors="replace"), answer.paging]))
    if answer.failure:
        raise ToolError(f"{answer.failure}: {text}")
    return text


OPTIONAL = ("reply", "label", "ask", "allow", "later", "api_write")
TOOLS = {
    "view": Tool(_view, "Show the issue or pull request, with its whole discussion.", {}),
    "attachment": Tool(
        _attachment,
        "Show a text file or an image that is attached to the thread.",
        {"url": Argument(str, "As `view` lists it", True)},
    ),
    "checks": Tool(
        commands.checks,
        "Show the CI results.",
        {"logs": Argument(bool, "Add the logs of failed checks")},
    ),
    "reply": Tool(
        commands.reply,
        "Post a comment where you were asked, or answer an inline comment in its own discussion.",
        {
            "text": Argument(str, "Markdown", True),
            "to": Argument(str, "The id of an inline comment, as `view` gives it"),
        },
        writes=True,
    ),
    "label": Tool(
        commands.label,
        "Label this thread. With no names, list the repository's labels.",
        {"names": Argument(list, "Existing labels"), "remove": Argument(bool, "Take them off")},
        writes=True,
    ),
    "ask": Tool(
        commands.ask,
        "Ask a person a question. Then end your turn: the answer wakes you.",
        {
            "question": Argument(str, "Markdown", True),
            "options": Argument(list, "Answers to offer"),
        },
        writes=True,
    ),
    "allow": Tool(
        commands.allow,
        "Ask a person to let this sealed run reach a host. The answer is a later message.",
        {
            "host": Argument(str, "Such as pypi.org", True),
            "reason": Argument(str, "What you need from it", True),
        },
        writes=True,
    ),
    "later": Tool(
        commands.later,
        "Be woken later with a note.",
        {
            "delay": Argument(str, "Such as 30m, 1h30m or 2d", True),
            "note": Argument(str, "What to do then", True),
        },
        writes=True,
    ),
    "api": Tool(
        _api,
        "Read from the forge's API within this repository, as `forgebot-agent api GET` does.",
        {"path": Argument(str, "Such as issues/7/comments, or issues?state=all", True)},
    ),
    "api_write": Tool(
        _api,
        "Write through the forge's API within this repository: comments, issues and labels.",
        {
            "method": Argument(str, "POST, PUT, PATCH or DELETE", True),
            "path": Argument(str, "Such as issues", True),
            "body": Argument(str, "JSON, as text"),
        },
        writes=True,
    ),
}
