"""`/v1`: the operator's API. docs/http.md describes it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial

from sqlmodel import Session
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from aaau.client import Bridge, BridgeError
from forgebot.http.auth import Role
from forgebot.http.operator_request import Handler, OperatorRequest, as_http_errors
from forgebot.reports import Report, health, names, runs, terminal, threads, usage
from forgebot.web import actions, metrics
from forgebot.web.stream import Streams

PAGE = 100
LONGEST_USAGE_DAYS = 366


def routes() -> list[Route]:
    return [
        route("GET", "/v1/state", _state),
        route("GET", "/v1/stream", Streams().open),
        route("GET", "/v1/thread", _thread),
        route("GET", "/v1/runs", _runs),
        route("GET", "/v1/run", _run),
        route("GET", "/v1/run/screen", _screen),
        route("GET", "/v1/run/recording", _recording),
        route("GET", "/v1/ignored", _ignored),
        route("GET", "/v1/usage", _usage),
        route("GET", "/metrics", metrics.scrape),
        *(route("POST", f"/v1/thread/{d}", partial(_direct, d)) for d in actions.DIRECTIVES),
        route("POST", "/v1/pause", partial(_set_paused, True)),
        route("POST", "/v1/resume", partial(_set_paused, False)),
        route("POST", "/v1/hosts/{host}/drain", partial(_set_draining, True)),
        route("POST", "/v1/hosts/{host}/resume", partial(_set_draining, False)),
        route("DELETE", "/v1/agents/{agent}/cooldown", _clear_cooldown),
    ]


def route(method: str, path: str, handler: Handler) -> Route:
    needed: Role = "viewer" if method == "GET" else "admin"

    async def endpoint(request: Request) -> Response:
        visit = OperatorRequest(request)
        try:
            with as_http_errors(visit.gateway):
                await visit.admit(needed)
                return await handler(visit)
        except HTTPException as error:
            return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    return Route(path, endpoint, methods=[method])


async def _answer(visit: OperatorRequest, look: Callable[[Session], Report]) -> Response:
    return JSONResponse(await visit.gateway.db.read(look))


def _name(visit: OperatorRequest) -> str:
    if name := visit.text("name"):
        return name
    raise HTTPException(400, "name is missing: give a ref, an id or a URL.")


async def _state(visit: OperatorRequest) -> Response:
    gateway, page, words = visit.gateway, visit.page(PAGE), visit.text("q")
    state = visit.choice("state", [*threads.STATES, "active"])
    return await _answer(
        visit,
        lambda db: health.overall(db, gateway) | threads.newest(db, gateway, page, state, words),
    )


async def _thread(visit: OperatorRequest) -> Response:
    gateway, name = visit.gateway, _name(visit)
    return await _answer(
        visit, lambda db: threads.whole(db, gateway, names.find_thread(db, gateway, name))
    )


async def _runs(visit: OperatorRequest) -> Response:
    return await _answer(visit, chosen_runs(visit, PAGE))


def chosen_runs(visit: OperatorRequest, size: int) -> Callable[[Session], Report]:
    gateway, page, name = visit.gateway, visit.page(size), visit.text("thread")
    result, agent = visit.choice("result", runs.RESULTS), visit.text("agent").lower()

    def look(db: Session) -> Report:
        thread_id = names.find_thread(db, gateway, name).id if name else None
        return runs.listing(db, gateway, page, thread_id, result, agent)

    return look


async def _run(visit: OperatorRequest) -> Response:
    gateway, name, page = visit.gateway, _name(visit), visit.page(PAGE)
    return await _answer(
        visit, lambda db: runs.story(db, gateway, names.find_run(db, gateway, name), page)
    )


async def _ignored(visit: OperatorRequest) -> Response:
    page, words = visit.page(PAGE), visit.text("q")
    return await _answer(visit, lambda db: threads.ignored(db, visit.gateway, page, words))


async def _usage(visit: OperatorRequest) -> Response:
    days = visit.number("days", 7, most=LONGEST_USAGE_DAYS)
    by = visit.choice("by", usage.GROUPINGS) or "day"
    return await _answer(visit, lambda db: usage.summary(db, time.time(), days, by))


async def _session(visit: OperatorRequest) -> tuple[Bridge, str]:
    """Only the sessions of runs: the bridge has people's own sessions too."""
    gateway, name, wanted = visit.gateway, _name(visit), visit.text("session")
    session = await gateway.db.read(
        lambda db: runs.session_of(db, gateway, names.find_run(db, gateway, name), wanted)
    )
    if session.host not in gateway.hosts:
        raise HTTPException(404, f"Its host, {session.host}, is not in this gateway's config.")
    return gateway.hosts[session.host].bridge, session.id


async def _screen(visit: OperatorRequest) -> Response:
    bridge, session = await _session(visit)
    return JSONResponse(terminal.screen(await bridge.screen(session), visit.gateway.mask))


async def _recording(visit: OperatorRequest) -> Response:
    bridge, session = await _session(visit)
    pieces = bridge.recording(session)
    # A refusal comes with the first piece, while it can still be an error status.
    first = await anext(pieces, b"")

    async def masked() -> AsyncIterator[bytes]:
        piece, rest = first, b""
        with suppress(BridgeError):
            while piece and not visit.gateway.closing:
                lines, _, rest = (rest + piece).rpartition(b"\n")
                yield await asyncio.to_thread(terminal.recording, lines, visit.gateway.mask)
                piece = await anext(pieces, b"")
        if piece:
            yield b'[0, "m", "The download was interrupted, so this copy ends early."]\n'

    headers = {"Content-Disposition": f'attachment; filename="{session}.cast"'}
    return StreamingResponse(masked(), media_type="application/x-asciicast", headers=headers)


async def _direct(directive: str, visit: OperatorRequest) -> Response:
    return JSONResponse(
        await actions.direct(visit, directive, _name(visit), visit.text("run")), 202
    )


async def _set_paused(paused: bool, visit: OperatorRequest) -> Response:
    await actions.set_paused(visit, paused)
    return JSONResponse({"paused": paused})


async def _set_draining(draining: bool, visit: OperatorRequest) -> Response:
    return JSONResponse({"host": await actions.set_draining(visit, draining), "draining": draining})


async def _clear_cooldown(visit: OperatorRequest) -> Response:
    return JSONResponse({"cleared": await actions.clear_cooldown(visit)})
