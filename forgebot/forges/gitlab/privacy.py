"""Hides internal notes and confidential issues from an agent, whose answer may be public."""

from typing import Any

import httpx
import msgspec

from forgebot.forges.api_rules import ApiCall
from forgebot.forges.http import ForgeClient, decoded

_REFUSAL = {"message": "It is confidential. `forgebot-agent view` shows the run's own thread."}
_PAGING = ("link", "x-page", "x-next-page", "x-per-page")


async def call(client: ForgeClient, repo_id: str, call: ApiCall) -> httpx.Response:
    """Send an agent's API call, and remove what is private from the answer."""
    root, method, parts = f"/projects/{repo_id}", call.rule.method, call.parts
    if parts[:1] == ("issues",) and len(parts) > 1:
        issue = await client.send("GET", f"{root}/issues/{parts[1]}")
        if not issue.is_success or _is_private(decoded(issue)):
            return _screened(issue)
    holds_text = parts[:1] == ("issues",) or {"notes", "discussions"} & {*parts[2:3]}
    response = await client.send(
        method, root + call.path, params=call.query, json=call.body, stream=not holds_text
    )
    return _screened(response) if holds_text else response


def _is_private(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    notes = item.get("notes") or ()
    return bool(item.get("internal") or item.get("confidential") or any(map(_is_private, notes)))


def _screened(response: httpx.Response) -> httpx.Response:
    status, body = response.status_code, response.content
    if response.is_success:
        answer = decoded(response)
        if isinstance(answer, list):
            body = msgspec.json.encode([item for item in answer if not _is_private(item)])
        elif _is_private(answer):
            status, body = 403, msgspec.json.encode(_REFUSAL)
    kept = ("content-type", "retry-after", *_PAGING)
    headers = {name: value for name, value in response.headers.items() if name in kept}
    stream = httpx.ByteStream(body)
    return httpx.Response(status, headers=headers, stream=stream, request=response.request)
