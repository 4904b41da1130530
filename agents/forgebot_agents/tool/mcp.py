"""A small MCP server on standard input and output. The MCP library is too slow to import here."""

import json
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from forgebot_agents.tool.client import ToolError

Json = dict[str, Any]

VERSIONS = ("2025-06-18", "2025-03-26", "2024-11-05")
PARSE_ERROR, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32601, -32602, -32603
PAGE_CHARACTERS = 30_000
"""Agents cut longer results, or put them in a file that a run without a shell cannot read."""
SCHEMAS: dict[type, Json] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    bool: {"type": "boolean"},
    list: {"type": "array", "items": {"type": "string"}},
}


class Argument(NamedTuple):
    """One argument of a tool. A `list` holds strings."""

    kind: type
    description: str
    required: bool = False


OFFSET = Argument(int, "Where to go on in a long result")


class Tool(NamedTuple):
    """A function that takes the arguments by name, and returns text or one MCP content block."""

    call: Callable[..., str | Json]
    description: str
    arguments: Mapping[str, Argument]
    writes: bool = False

    @property
    def accepted(self) -> Mapping[str, Argument]:
        """List the tool's arguments, with `offset` if calling it again does no harm."""
        return self.arguments if self.writes else {**self.arguments, "offset": OFFSET}


def serve(answer: Callable[[bytes], bytes]) -> None:
    """Answer each line of standard input until it ends. An empty answer is not sent."""
    writing = threading.Lock()

    def reply_to(line: bytes) -> None:
        if reply := answer(line):
            with writing:
                sys.stdout.buffer.write(reply + b"\n")
                sys.stdout.buffer.flush()

    for line in sys.stdin.buffer:
        # A thread each, since a slow call must not hold up the others.
        threading.Thread(target=reply_to, args=(line,), daemon=True).start()


def error(number: object, code: int, message: str) -> bytes:
    """Encode the error that answers the request `number`."""
    failure = {"code": code, "message": message}
    return json.dumps({"jsonrpc": "2.0", "id": number, "error": failure}).encode()


def answer(tools: Mapping[str, Tool], line: bytes) -> bytes:
    """Return the reply to one MCP message, or nothing if it is a notification."""
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return error(None, PARSE_ERROR, "That is not JSON.")
    result: Json
    match message:
        case {"id": number, "method": "initialize", "params": {"protocolVersion": version}}:
            result = {
                "protocolVersion": version if version in VERSIONS else VERSIONS[0],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "forgebot", "version": "1"},
            }
        case {"id": number, "method": "ping"}:
            result = {}
        case {"id": number, "method": "tools/list"}:
            result = {"tools": [_describe(name, tool) for name, tool in tools.items()]}
        case {"id": number, "method": "tools/call", "params": {"name": str(name)} as params}:
            if name not in tools:
                return error(number, INVALID_PARAMS, f"This run has no tool called {name!r}.")
            result = _call(tools[name], params.get("arguments") or {})
        case {"id": number, "method": _}:
            return error(number, METHOD_NOT_FOUND, "This server offers only tools.")
        case _:
            return b""
    return json.dumps({"jsonrpc": "2.0", "id": number, "result": result}).encode()


def _describe(name: str, tool: Tool) -> Json:
    properties = {
        key: SCHEMAS[argument.kind] | {"description": argument.description}
        for key, argument in tool.accepted.items()
    }
    required = [key for key, argument in tool.arguments.items() if argument.required]
    return {
        "name": name,
        "description": tool.description,
        "inputSchema": {"type": "object", "properties": properties, "required": required},
        "annotations": {"readOnlyHint": not tool.writes},
    }


def _call(tool: Tool, given: object) -> Json:
    """Run a tool. A failure is a result too, so that the model reads it and can try again."""
    try:
        arguments = _checked(tool.accepted, given)
        offset = max(0, arguments.pop("offset", 0))
        content = tool.call(**arguments)
    except (ToolError, OSError, ValueError) as failure:
        return {"content": [{"type": "text", "text": str(failure)}], "isError": True}
    if isinstance(content, str):
        content = {"type": "text", "text": _page(content, offset)}
    return {"content": [content]}


def _checked(accepted: Mapping[str, Argument], given: object) -> Json:
    """Return the arguments that are set, or raise ToolError if they do not fit the tool."""
    if not isinstance(given, dict) or given.keys() - accepted.keys():
        raise ToolError(f"The arguments are an object with these keys: {', '.join(accepted)}.")
    # Some models fill in every argument that they do not need with null or "".
    arguments = {key: value for key, value in given.items() if value not in (None, "")}
    for key, argument in accepted.items():
        if key not in arguments:
            if argument.required:
                raise ToolError(f"`{key}` is required.")
            continue
        value = arguments[key]
        items: Sequence[object] = value if isinstance(value, list) else ()
        if type(value) is not argument.kind or not all(isinstance(item, str) for item in items):
            raise ToolError(f"`{key}` must fit {json.dumps(SCHEMAS[argument.kind])}.")
    return arguments


def _page(text: str, offset: int) -> str:
    end = offset + PAGE_CHARACTERS
    more = f"\n[{len(text) - end:,} more characters. Call again with offset={end}.]"
    return (text[offset:end] or "(Nothing.)") + (more if end < len(text) else "")
