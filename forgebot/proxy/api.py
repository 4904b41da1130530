"""`forgebot-agent api`: the forge's own API, as far as the adapter's rules allow."""

import asyncio
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import httpx
import msgspec
import structlog
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from forgebot.context import assigned
from forgebot.errors import ForgeUnavailable, Refusal
from forgebot.forges.api_rules import ApiCall, ApiRule
from forgebot.forges.http import read_whole
from forgebot.forges.model import Place, Wording
from forgebot.http.bodies import MIB, read_json
from forgebot.intake.cleaning import clean
from forgebot.intake.reading import LONGEST_TEXT
from forgebot.proxy import finished_work, pulls, thread
from forgebot.proxy.auth import Caller, calling_agent
from forgebot.runs.posting import is_marked, is_status

log = structlog.get_logger()

LARGEST_ANSWER = 25 * MIB
DEEPEST_BODY = 20
_PAGING_HEADERS = ("x-total-count", "x-total", "x-next-page")
_MARKDOWN_KEYS = ("body", "description", "title")


class ApiRequest(Struct):
    """The call that an agent asks to make."""

    method: str
    path: str
    body: Any = None


async def call(request: Request) -> Response:
    """Check an agent's API call, send it to the forge, and return the answer without secrets."""
    caller = await calling_agent(request)
    grant, forge, mask = caller.grant, caller.forge, caller.gateway.mask
    asked = await read_json(request, ApiRequest, 4 * MIB)
    vetted = forge.api_rules.vet(
        asked.method, asked.path, asked.body, repo_name=grant.repo_name, repo_id=grant.repo_id
    )
    body = _map_strings(vetted.body, lambda text: forge.defuse(caller.gateway.for_forge(text)))
    vetted = replace(vetted, body=body)
    if vetted.rule.head_field:
        fields = vetted.body or {}
        pulls.require_own_head(grant, head := fields.get(vetted.rule.head_field))
        base = fields.get("base") or fields.get("target_branch") or grant.base
        await finished_work.require_new_work(caller, str(head), str(base))
    if vetted.rule.own_text:
        await _require_own_text(caller, vetted)
    if vetted.rule.method != "GET":
        if grant.access == "reply":
            raise Refusal("This run may write only with `forgebot-agent reply` and `label`.")
        await caller.count_write()
        log.info("api write", run=caller.session.run_id, method=asked.method, path=vetted.path)
    answer, content = await _exchange(caller, vetted)
    if vetted.rule.head_field and answer.is_success:
        await pulls.adopt(caller, forge.pull_number(msgspec.json.decode(content)))
    media_type = answer.headers.get("content-type", "")
    if "json" in media_type and content and not vetted.rule.gives_a_file:
        hidden, wordings = forge.api_rules.hidden_keys, await thread.assigned_wordings(caller)
        content = await asyncio.to_thread(_screened, content, hidden, wordings)
    masked = mask(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    headers = {name: answer.headers[name] for name in _PAGING_HEADERS if name in answer.headers}
    headers["forge-status"] = str(answer.status_code)
    return Response(masked, headers=headers, media_type=media_type or None)


async def _exchange(caller: Caller, vetted: ApiCall) -> tuple[httpx.Response, bytes]:
    answer = await caller.forge.call(caller.grant.repo_id, vetted)
    too_large = Refusal(f"The answer is over {LARGEST_ANSWER // MIB} MiB. Use git instead.")
    content = await read_whole(answer, LARGEST_ANSWER, too_large)
    return answer, b"" if answer.is_redirect else content


async def _require_own_text(caller: Caller, vetted: ApiCall) -> None:
    """Refuse a change to text that the bot did not write, or that only the gateway may change."""
    answer, content = await _exchange(
        caller, ApiCall(ApiRule("GET", vetted.rule.path), vetted.parts)
    )
    bot = await caller.gateway.gates[caller.grant.forge].bot()
    try:
        item = msgspec.json.decode(content)
        is_own = answer.is_success and caller.forge.author_id(item) == bot.account.id
    except (ValueError, LookupError, TypeError):
        is_own = False
    if not is_own:
        raise Refusal(
            "A run may change only text that the bot wrote, and this is not known as such."
        )
    if is_status(str(item.get("body"))):
        raise Refusal("That is a status comment, which only the gateway changes.")
    protected = (kind for plugin in caller.gateway.plugins for kind in plugin.protected_comments)
    if is_marked(str(item.get("body")), *protected):
        raise Refusal("People decide by that comment, so only the gateway changes it.")


def _map_strings(value: Any, change: Callable[[str], str], depth: int = 0) -> Any:
    """Apply `change` to every string in a JSON value."""
    if depth > DEEPEST_BODY:
        raise Refusal(f"The body is nested more than {DEEPEST_BODY} deep.")
    match value:
        case str():
            return change(value)
        case list():
            return [_map_strings(item, change, depth + 1) for item in value]
        case dict():
            return {key: _map_strings(item, change, depth + 1) for key, item in value.items()}
    return value


def _screened(
    content: bytes, hidden_keys: frozenset[str], wordings: Mapping[Place, Wording]
) -> bytes:
    """Remove credentials from a JSON answer, and the hidden text and edits that `view` omits."""

    def shown(key: str, value: Any) -> Any:
        is_prose = key in _MARKDOWN_KEYS and isinstance(value, str)
        return clean(value[:LONGEST_TEXT]) if is_prose else value

    def keep(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        item = assigned.reworded_item(dict(pairs), wordings)
        return {key: shown(key, value) for key, value in item.items() if key not in hidden_keys}

    try:
        text = json.dumps(json.loads(content, object_pairs_hook=keep), ensure_ascii=False)
    except (ValueError, RecursionError):
        raise ForgeUnavailable("its answer is not the JSON that it claims to be") from None
    # Half a surrogate pair becomes its JSON escape again.
    return text.encode(errors="backslashreplace")
