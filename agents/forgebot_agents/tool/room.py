"""`forgebot-agent room`: a room's tools as a command, or as an MCP server on pipes."""

import argparse
import base64
import json
import sys
from typing import Any
from urllib.parse import quote

from forgebot_agents.tool import mcp
from forgebot_agents.tool.client import ToolError, call_api, request

# After a lost answer, these do no harm if they have already taken effect.
REPEATABLE = (
    *("join_session", "get_room_state", "read_messages", "wait_for_update", "check_files"),
    *("claim_files", "release_files", "renew_files", "request_handoff", "request_approval"),
)


def run(options: argparse.Namespace) -> None:
    """Call one room tool, list them, fetch an attachment or serve MCP, as the options say."""
    if options.mcp:
        return mcp.serve(_answer)
    if options.fetch:
        file = json.loads(call_api(f"room/attachments/{quote(options.fetch, safe='')}").content)
        content = base64.b64decode(file["blob"]) if "blob" in file else file["text"].encode()
    elif options.tool:
        name, query = options.tool.replace("-", "_"), {"json": 1} if options.json else None
        path = f"room/{quote(name, safe='')}"
        content = call_api(path, _arguments(options), query, repeatable=name in REPEATABLE).content
        content += b"\n" * options.json
    else:
        content = call_api("room").content
    sys.stdout.buffer.write(content)
    return None


def _arguments(options: argparse.Namespace) -> dict[str, Any]:
    text = sys.stdin.buffer.read() if options.arguments == "-" else options.arguments
    try:
        given = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise ToolError(f"the arguments are not JSON: {error}") from None
    if not isinstance(given, dict):
        raise ToolError("""the arguments are one JSON object, such as '{"paths": ["a.py"]}'""")
    if options.attach:
        given["attachments"] = [
            {"name": path.name, "base64": base64.b64encode(path.read_bytes()).decode()}
            for path in options.attach
        ]
    return given


def _answer(line: bytes) -> bytes:
    """Send one MCP message to the gateway and return the reply, if it needs one.

    Every agent can start a server on pipes, and this relay waits out a gateway's restart.
    """
    try:
        message = json.loads(line)
        number, method = message["id"], message["method"]
    except (ValueError, KeyError, TypeError):
        return b""  # A notification, for which a server without sessions has no use.
    params = message.get("params")
    is_safe = method != "tools/call" or (
        isinstance(params, dict) and params.get("name") in REPEATABLE
    )
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    try:
        return request("/mcp", line, headers, repeatable=is_safe).content.strip()
    except ToolError as failure:
        return mcp.error(number, mcp.INTERNAL_ERROR, str(failure))
