"""What a request says and offers, whichever API shaped it."""

from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]


def strings(value: Any) -> Iterator[str]:
    """Yield the text inside a message, whichever API shaped it."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from strings(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in ("type", "role", "id", "cache_control") and not key.endswith("_id"):
                yield from strings(item)


def conversation(body: Json) -> tuple[str, str]:
    """Return the text since the model's last reply, and the text of the whole conversation."""
    items = body.get("messages") or body.get("input") or body.get("contents") or []
    if isinstance(items, str):
        return items, items
    start = 0
    for index, item in enumerate(items):
        if item.get("role") in ("assistant", "model") or item.get("type", "").endswith("_call"):
            start = index + 1
    return "\n".join(strings(items[start:])), "\n".join(strings(items))


def declared(body: Json) -> list[Json]:
    """Return a request's tool declarations; Codex may put them among the input items."""
    items = body["input"] if isinstance(body.get("input"), list) else []
    return [tool for holder in (body, *items) for tool in holder.get("tools") or []]


def offered(tools: list[Json], namespace: str = "") -> Iterator[Json]:
    """Flatten the tool declarations of any of the APIs."""
    for tool in tools:
        if nested := tool.get("functionDeclarations") or tool.get("tools"):
            yield from offered(nested, tool.get("name", ""))
        elif "name" in (spec := tool.get("function", tool)):
            yield {**spec, "namespace": namespace}
