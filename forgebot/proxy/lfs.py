"""Proxies Git LFS. Transfers pass through too, since a forge's links would expose its token."""

import base64
import hashlib
from typing import Any, Literal

import httpx
import msgspec
from cryptography.fernet import Fernet, InvalidToken
from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from forgebot.errors import ForgeUnavailable, Refusal
from forgebot.forges.http import unreachable
from forgebot.http.bodies import MIB, read_json
from forgebot.proxy import upstream
from forgebot.proxy.auth import Caller, calling_agent

MEDIA_TYPE = "application/vnd.git-lfs+json"
_TICKET_HEADER = "Forgebot-Ticket"
_METHODS = {"download": "GET", "upload": "PUT", "verify": "POST"}


class Pointer(Struct):
    """The id and size of one LFS object."""

    oid: str
    size: int


class Batch(Struct, omit_defaults=True):
    """A client's batch request. Only these fields are sent on, so the forge offers the basic
    transfer.
    """

    operation: Literal["download", "upload"]
    objects: list[Pointer]
    ref: dict[str, str] | None = None


class Action(Struct, omit_defaults=True):
    """A link at which an object is downloaded, uploaded or verified."""

    href: str
    header: dict[str, str] | None = None
    expires_in: int | None = None
    expires_at: str | None = None


class Problem(Struct):
    """The forge's error about one object."""

    code: int
    message: str = ""


class Offer(Pointer):
    """The forge's answer about one object."""

    actions: dict[str, Action | None] | None = None
    error: Problem | None = None


class Offers(Struct):
    """The forge's answer to a batch request."""

    objects: list[Offer] = []


class Ticket(Struct):
    """The forge's real link for one action, encrypted so that the gateway need remember nothing."""

    method: str
    href: str
    headers: dict[str, str]
    as_bot: bool


async def batch(request: Request) -> Response:
    """Relay a batch request, and replace each link in the answer with one to `transfer`."""
    caller = await calling_agent(request)
    target = await upstream.target(caller, request.path_params["name"])
    asked = await read_json(request, Batch, MIB)
    if asked.operation == "upload":
        target.require_writable()
    access = await target.access(caller)
    headers = {"Accept": MEDIA_TYPE, "Content-Type": MEDIA_TYPE}
    headers["Authorization"] = access.authorization
    url = f"{access.url}/info/lfs/objects/batch"
    with target.explaining_refusal():
        answer = await upstream.send(caller, "POST", url, headers, msgspec.json.encode(asked))
    try:
        offers = msgspec.json.decode(await answer.aread(), type=Offers)
    except msgspec.DecodeError as error:
        raise ForgeUnavailable(f"its LFS answer cannot be read: {error}") from None
    except httpx.HTTPError as error:
        raise unreachable(answer.request, error) from None
    finally:
        await answer.aclose()

    def sealed(kind: str, action: Action) -> Action:
        given = {name.lower(): value for name, value in (action.header or {}).items()}
        given.pop("transfer-encoding", None)
        as_bot = not target.is_anonymous and given.get("authorization") == access.authorization
        if as_bot:
            del given["authorization"]
        ticket = msgspec.json.encode(Ticket(_METHODS[kind], action.href, given, as_bot))
        header = {"Authorization": request.headers["authorization"]}
        header[_TICKET_HEADER] = _seal(caller).encrypt(ticket).decode()
        href = f"{str(request.url).rpartition('/')[0]}/transfer"
        # With the forge's expiry, so that a long queue asks again before its links are dead.
        return replace(action, href=href, header=header)

    objects = []
    for offer in offers.objects:
        item: dict[str, Any] = {"oid": offer.oid, "size": offer.size, "authenticated": True}
        wanted = ("download",) if asked.operation == "download" else ("upload", "verify")
        actions = {k: sealed(k, a) for k, a in (offer.actions or {}).items() if a and k in wanted}
        if offer.error:
            message = caller.gateway.mask(offer.error.message)
            item["error"] = {"code": offer.error.code, "message": message}
        objects.append(item | ({"actions": actions} if actions else {}))
    content = msgspec.json.encode({"transfer": "basic", "objects": objects})
    return Response(content, media_type=MEDIA_TYPE)


async def transfer(request: Request) -> Response:
    """Relay the download, upload or verification that a ticket describes."""
    caller = await calling_agent(request)
    try:
        opened = _seal(caller).decrypt(request.headers.get(_TICKET_HEADER, "").encode())
    except InvalidToken:
        raise Refusal("This transfer was not offered to this run.") from None
    ticket = msgspec.json.decode(opened, type=Ticket)
    downloads = ticket.method == "GET"
    names = ("range",) if downloads else ("accept", "content-type", "content-length")
    headers = upstream.picked(request, *names) | ticket.headers
    if ticket.as_bot:
        target = await upstream.target(caller, request.path_params["name"])
        headers["authorization"] = (await target.access(caller)).authorization
    content = None if downloads else request.stream()
    answer = await upstream.send(
        caller, ticket.method, ticket.href, headers, content, follow_redirects=downloads
    )
    return upstream.Relay(answer)


async def verify_locks(request: Request) -> Response:
    """Relay the check of locks, so that a run respects people's. It can take none itself."""
    caller = await calling_agent(request)
    target = await upstream.target(caller, request.path_params["name"])
    access = await target.access(caller)
    headers = upstream.picked(request, "accept", "content-type", "content-length")
    headers["authorization"] = access.authorization
    url = f"{access.url}/info/lfs/locks/verify"
    return upstream.Relay(await upstream.send(caller, "POST", url, headers, request.stream()))


def _seal(caller: Caller) -> Fernet:
    """Return the cipher of one session's tickets."""
    secret = caller.gateway.signing_key + f"lfs/{caller.session.id}".encode()
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(secret).digest()))
