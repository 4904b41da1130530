"""The operator's API under `/v1`, which docs/reference/http.md describes."""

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
from forgebot.gateway import Gateway
from forgebot.http.auth import Role
from forgebot.http.operator_request import Handler, OperatorRequest, as_http_errors
from forgebot.reports import Report, health, names, runs, terminal, threads, usage
from forgebot.reports.sight import Sight
from forgebot.web import actions, metrics
from forgebot.web.extension import PageExtension
from forgebot.web.stream import Streams

PAGE = 100
LONGEST_USAGE_DAYS = 366


def routes() -> list[Route]:
    return [
        route("GET", "/v1/state", _state, for_people=True),
        route("GET", "/v1/stream", Streams().open, for_people=True),
        route("GET", "/v1/thread", _thread, for_people=True),
        route("GET", "/v1/runs", _runs, for_people=True),
        route("GET", "/v1/run", _run, for_people=True),
        route("GET", "/v1/run/screen", _screen, for_people=True),
        route("GET", "/v1/run/recording", lambda r: recording(r, _name(r)), for_people=True),
        route("GET", "/v1/ignored", _ignored, for_people=True),
        route("GET", "/v1/usage", _usage, for_people=True),
        route("GET", "/metrics", metrics.scrape),
        *(route("POST", f"/v1/thread/{d}", partial(_direct, d)) for d in actions.DIRECTIVES),
        route("POST", "/v1/pause", partial(_set_paused, True)),
        route("POST", "/v1/resume", partial(_set_paused, False)),
        route("POST", "/v1/hosts/{host}/drain", partial(_set_draining, True)),
        route("POST", "/v1/hosts/{host}/resume", partial(_set_draining, False)),
        route("DELETE", "/v1/agents/{agent}/cooldown", _clear_cooldown),
    ]


def route(method: str, path: str, handler: Handler, *, for_people: bool = False) -> Route:
    """Make an API route. Viewers may read and admins may act. Errors are JSON.

    `for_people` is as for `pages.route`.
    """
    needed: Role = "viewer" if method == "GET" else "admin"

    async def endpoint(raw: Request) -> Response:
        request = OperatorRequest(raw)
        try:
            with as_http_errors(request.gateway):
                await request.admit(needed, for_people=for_people)
                return await handler(request)
        except HTTPException as error:
            return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    return Route(path, endpoint, methods=[method])


async def _answer(request: OperatorRequest, look: Callable[[Session], Report]) -> Response:
    return JSONResponse(await request.gateway.db.read(look))


def _name(request: OperatorRequest) -> str:
    if name := request.text("name"):
        return name
    raise HTTPException(400, "name is missing: give a ref, an id or a URL.")


def state_within(db: Session, gateway: Gateway, sight: Sight) -> tuple[Report, list[PageExtension]]:
    """Report as much of the gateway's state as may be seen, and list the plugins that are in it."""
    extensions = gateway.plugins_of(PageExtension)
    if sight.is_everything:
        return health.overall(db, gateway), extensions
    state, included = health.within(db, gateway, sight), []
    for extension in extensions:
        if (more := extension.report_within(db, sight)) is not None:
            state |= more
            included.append(extension)
    return state, included


async def _state(request: OperatorRequest) -> Response:
    gateway, page, words = request.gateway, request.page(PAGE), request.search_words()
    state = request.choice("state", [*threads.STATES, "active"])

    def look(db: Session) -> Report:
        overall, _ = state_within(db, gateway, request.sight)
        return overall | threads.newest(db, gateway, page, state, words, request.sight)

    return await _answer(request, look)


async def _thread(request: OperatorRequest) -> Response:
    gateway, name = request.gateway, _name(request)
    return await _answer(
        request,
        lambda db: threads.whole(db, gateway, names.find_thread(db, gateway, name, request.sight)),
    )


async def _runs(request: OperatorRequest) -> Response:
    return await _answer(request, chosen_runs(request, PAGE))


def chosen_runs(request: OperatorRequest, size: int) -> Callable[[Session], Report]:
    """Return a query for the runs that the request's filters and page select."""
    gateway, page, name = request.gateway, request.page(size), request.text("thread")
    result, agent = request.choice("result", runs.RESULTS), request.text("agent").lower()
    words, requester = request.search_words(), request.text("requester")

    def look(db: Session) -> Report:
        thread_id = names.find_thread(db, gateway, name, request.sight).id if name else None
        return runs.listing(
            db,
            gateway,
            page,
            thread_id,
            result,
            agent,
            sight=request.sight,
            words=words,
            requester=requester,
        )

    return look


async def _run(request: OperatorRequest) -> Response:
    gateway, name, page = request.gateway, _name(request), request.page(PAGE)
    return await _answer(
        request,
        lambda db: runs.details(
            db, gateway, names.find_run(db, gateway, name, request.sight), page
        ),
    )


async def _ignored(request: OperatorRequest) -> Response:
    page, words = request.page(PAGE), request.search_words()
    return await _answer(
        request, lambda db: threads.ignored(db, request.gateway, page, request.sight, words)
    )


async def _usage(request: OperatorRequest) -> Response:
    days = request.number("days", 7, most=LONGEST_USAGE_DAYS)
    by = request.choice("by", usage.GROUPINGS) or "day"
    return await _answer(
        request, lambda db: usage.summary(db, time.time(), days, by, sight=request.sight)
    )


async def _session(request: OperatorRequest, name: str) -> tuple[Bridge, str]:
    """Find the bridge and the id of a run's session. People's own sessions are never offered."""
    gateway, wanted = request.gateway, request.text("session")
    session = await gateway.db.read(
        lambda db: runs.session_of(
            db, gateway, names.find_run(db, gateway, name, request.sight), wanted
        )
    )
    return gateway.hosts[session.host].bridge, session.id


async def _screen(request: OperatorRequest) -> Response:
    bridge, session = await _session(request, _name(request))
    return JSONResponse(terminal.screen(await bridge.screen(session), request.gateway.mask))


async def recording(request: OperatorRequest, name: str) -> Response:
    """Stream a session's recording with its secrets masked."""
    bridge, session = await _session(request, name)
    pieces = bridge.recording(session)
    # A refusal comes with the first piece, while it can still be an error status.
    first = await anext(pieces, b"")

    async def is_wanted() -> bool:
        assert request.visitor
        return not request.gateway.closing and await request.access.is_current(request.visitor)

    async def masked() -> AsyncIterator[bytes]:
        piece, rest = first, b""
        with suppress(BridgeError):
            while piece and await is_wanted():
                lines, _, rest = (rest + piece).rpartition(b"\n")
                yield await asyncio.to_thread(terminal.recording, lines, request.gateway.mask)
                piece = await anext(pieces, b"")
        if piece:
            yield b'[0, "m", "The download was interrupted, so this copy ends early."]\n'

    headers = {"Content-Disposition": f'attachment; filename="{session}.cast"'}
    return StreamingResponse(masked(), media_type="application/x-asciicast", headers=headers)


async def _direct(directive: str, request: OperatorRequest) -> Response:
    thread = await actions.direct(request, directive, _name(request), request.text("run"))
    return JSONResponse(thread, 202)


async def _set_paused(paused: bool, request: OperatorRequest) -> Response:
    await actions.set_paused(request, paused)
    return JSONResponse({"paused": paused})


async def _set_draining(draining: bool, request: OperatorRequest) -> Response:
    host = await actions.set_draining(request, draining)
    return JSONResponse({"host": host, "draining": draining})


async def _clear_cooldown(request: OperatorRequest) -> Response:
    return JSONResponse({"cleared": await actions.clear_cooldown(request)})
