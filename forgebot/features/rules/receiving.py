"""Serves `POST /v1/events`, which stores a source's event before it answers."""

import time

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from forgebot.features.rules import events, jobs, matching
from forgebot.gateway import Gateway
from forgebot.http.auth import same
from forgebot.http.bodies import read_body
from forgebot.http.guesses import Guesses


class Receiver:
    """Receives events, telling their source by its token."""

    def __init__(self) -> None:
        self._guesses = Guesses()

    async def receive(self, request: Request) -> Response:
        gateway: Gateway = request.app.state.gateway
        try:
            source = self._source(gateway, request)
            return await store(gateway, await read(request, source))
        except HTTPException as error:
            return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    def _source(self, gateway: Gateway, request: Request) -> str:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        sources = gateway.settings.sources.items()
        holders = (name for name, each in sources if each.token and same(token, each.token.value))
        name = next(holders, None)
        self._guesses.vet(request, token, is_right=name is not None)
        if name is None:
            raise HTTPException(401, "This needs a source's token.", {"WWW-Authenticate": "Bearer"})
        return name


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
