"""Serves `POST /v1/events` and `/v1/sources/NAME`, which store an event before they answer."""

import asyncio
import time
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from forgebot.config.rules import SourceSettings
from forgebot.errors import BadSignature
from forgebot.features.rules import events, jobs, mapping, matching, refusals
from forgebot.forges.signatures import require_hmac
from forgebot.gateway import Gateway
from forgebot.http.auth import credential_of, same
from forgebot.http.bodies import Budget, read_body
from forgebot.http.guesses import Guesses


class Receiver:
    """Receives events from outside, and checks that each is from its source."""

    def __init__(self) -> None:
        self._guesses = Guesses()
        # A signature can be checked only once the body is here, so strangers' bodies are read too.
        self._budget = Budget(32 * mapping.LARGEST_BODY)

    async def receive(self, request: Request) -> Response:
        """Take an event in our own format, from the source whose token comes with it."""
        gateway: Gateway = request.app.state.gateway
        try:
            source = self._source(gateway, request)
            return await store(gateway, await read(request, source))
        except HTTPException as error:
            return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    async def receive_mapped(self, request: Request) -> Response:
        """Take a tool's own JSON, for the source that the path names."""
        gateway: Gateway = request.app.state.gateway
        name = request.path_params["name"].lower()
        try:
            if not ((source := gateway.settings.sources.get(name)) and source.secret):
                raise HTTPException(404, "No source of that name has a token or a signature.")
            with self._budget.share() as take:
                body = await read_body(request, mapping.LARGEST_BODY, take)
                self._check_sender(request, source, body)
                event = await _mapped(gateway, name, source, body)
            return await store(gateway, event)
        except HTTPException as error:
            return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    def _check_sender(self, request: Request, source: SourceSettings, body: bytes) -> None:
        if signature := source.signature:
            given = request.headers.get(signature.header, "").strip().lower()
            is_right, needed = False, f"the body's HMAC-SHA256, in hex, in {signature.header}"
            with suppress(BadSignature):
                require_hmac(signature.secret, body, given.removeprefix("sha256="))
                is_right = True
        else:
            given, needed = _token(request), "the source's token"
            is_right = bool(source.token and same(given, source.token.value))
        self._guesses.vet(request, given, is_right=is_right)
        if not is_right:
            raise HTTPException(401, f"This needs {needed}.", {"WWW-Authenticate": "Bearer"})

    def _source(self, gateway: Gateway, request: Request) -> str:
        token, sources = _token(request), gateway.settings.sources.items()
        holders = (name for name, each in sources if each.token and same(token, each.token.value))
        name = next(holders, None)
        self._guesses.vet(request, token, is_right=name is not None)
        if name is None:
            raise HTTPException(401, "This needs a source's token.", {"WWW-Authenticate": "Bearer"})
        return name


def _token(request: Request) -> str:
    """Return a bearer token, or the password from a tool that only knows basic authentication."""
    scheme, given = credential_of(request)
    return {"bearer": given.strip(), "basic": given}.get(scheme, "")


async def _mapped(gateway: Gateway, name: str, source: SourceSettings, body: bytes) -> events.Event:
    try:
        return await asyncio.to_thread(mapping.mapped, body, name, source.map)
    except events.BadEvent as error:
        reason = gateway.mask(f"That is not an event: {error}.")
    await gateway.db.write(lambda tx: refusals.record(tx, name, source, reason, time.time()))
    raise HTTPException(400, reason)


async def read(request: Request, source: str) -> events.Event:
    body = await read_body(request, events.LARGEST_EVENT)
    try:
        return events.from_json(events.parse(body), source)
    except events.BadEvent as error:
        raise HTTPException(400, f"That is not an event: {error}.") from None


async def store(gateway: Gateway, event: events.Event) -> Response:
    """Store an event with its jobs, and answer with the rules that took it."""
    settings = gateway.settings
    rules = matching.takers(settings, event)
    try:
        is_new = await gateway.db.write(
            lambda tx: jobs.accept(settings, tx, event, rules, time.time())
        )
    except jobs.Backlog as error:
        raise HTTPException(429, f"{error}.", {"Retry-After": "60"}) from None
    names = [rule.name for rule in rules if is_new]
    return JSONResponse({"id": event.id, "duplicate": not is_new, "rules": names}, 202)
