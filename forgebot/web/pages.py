"""The status page. Its script fetches these same pages again to keep them current."""

import re
import time
from collections.abc import Callable
from functools import partial

import structlog
from sqlmodel import Session
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from forgebot.gateway import Gateway
from forgebot.http.auth import COOKIE, SESSION_SECONDS, Role
from forgebot.http.operator_request import Handler, OperatorRequest, as_http_errors
from forgebot.reports import Page, Report, health, names, runs, threads, usage
from forgebot.store import flags
from forgebot.web import actions, api
from forgebot.web.extension import PageExtension, Tab
from forgebot.web.rendering import prefix_of, redirect, render

log = structlog.get_logger()

THREADS, ROWS, MOMENTS, GLIMPSE = 25, 50, 500, 5
TABS = (Tab(0, "Overview", "/"), Tab(20, "Runs", "/runs"), Tab(30, "Ignored", "/ignored"))
_PAGE_ADDRESS = re.compile(r"(?P<tab>/\w*)(?:\b/[\w.-]+)?(?:\?[!-~]*)?", re.ASCII)


def routes() -> list[Route]:
    return [
        route("GET", "/", "viewer", _overview),
        route("GET", "/runs", "viewer", _runs),
        route("GET", "/runs/{run}", "viewer", _run),
        route("GET", "/ignored", "viewer", _ignored),
        route("GET", "/login", None, _go_home),
        route("POST", "/login", None, _sign_in),
        route("POST", "/logout", "viewer", _sign_out),
        route("POST", "/runs/{run}/stop", "admin", partial(_direct, "stop")),
        route("POST", "/runs/{run}/retry", "admin", partial(_direct, "retry")),
        route("POST", "/pause", "admin", partial(_set_paused, True)),
        route("POST", "/resume", "admin", partial(_set_paused, False)),
        route("POST", "/hosts/{host}/drain", "admin", partial(_set_draining, True)),
        route("POST", "/hosts/{host}/resume", "admin", partial(_set_draining, False)),
        route("POST", "/agents/{agent}/wake", "admin", _clear_cooldown),
    ]


def route(method: str, path: str, needed: Role | None, handler: Handler) -> Route:
    async def endpoint(request: Request) -> Response:
        visit = OperatorRequest(request)
        try:
            with as_http_errors(visit.gateway):
                await visit.admit(needed)
                return await handler(visit)
        except HTTPException as error:
            return await _refusal(visit, path, error)

    return Route(path, endpoint, methods=[method])


async def not_found(request: Request, error: Exception) -> Response:
    """For an address that no page has."""
    assert isinstance(error, HTTPException)
    if "text/html" not in request.headers.get("accept", ""):
        return PlainTextResponse(error.detail, 404)
    return await _refusal(
        OperatorRequest(request), "", HTTPException(404, "There is no page at this address.")
    )


async def _refusal(visit: OperatorRequest, path: str, error: HTTPException) -> Response:
    """The sign-in form stands at the address that was asked for, and leads back to it."""
    request, status = visit.request, error.status_code
    values: Report
    if path == "/login":
        template, values = "login", {"next": visit.form.get("next", "/"), "problem": error.detail}
    elif status == 401:
        query = request.scope["query_string"].decode("latin-1")
        wanted = path.format_map(request.path_params) + (f"?{query}" if query else "")
        template, values = "login", {"next": wanted, "problem": ""}
    else:
        tabs = await visit.gateway.db.read(partial(_tabs, visit.gateway)) if visit.visitor else []
        template, values = "error", {"problem": error.detail, "tabs": tabs}
    return render(visit, template, {"status": status, **values}, status, error.headers)


def _tabs(gateway: Gateway, db: Session) -> list[Tab]:
    extensions = gateway.plugins_of(PageExtension)
    return sorted([*TABS, *(each.tab for each in extensions if each.tab and each.shows_tab(db))])


def _is_our_page(gateway: Gateway, address: str) -> bool:
    tabs = [*TABS, *(each.tab for each in gateway.plugins_of(PageExtension) if each.tab)]
    found = _PAGE_ADDRESS.fullmatch(address)
    return found is not None and found["tab"] in (tab.path for tab in tabs)


async def show(
    visit: OperatorRequest, template: str, look: Callable[[Session], Report]
) -> Response:
    def page(db: Session) -> Response:
        shared: Report = {"seq": runs.latest_seq(db), "paused": flags.is_paused(db)}
        shared["tabs"] = _tabs(visit.gateway, db)
        # Here, because a long timeline would hold up the event loop.
        return render(visit, template, shared | {"page": visit.number("page", 1)} | look(db))

    return await visit.gateway.db.read(page)


async def _overview(visit: OperatorRequest) -> Response:
    gateway, page = visit.gateway, visit.page(THREADS)
    state, words = visit.choice("state", threads.STATES), visit.text("q")
    week: usage.Week = visit.request.app.state.week
    return await show(
        visit,
        "overview",
        lambda db: {
            **health.overall(db, gateway),
            "found": threads.busiest(db, gateway, page, state, words),
            "ignored": threads.ignored(db, gateway, Page(size=GLIMPSE))["ignored"],
            "week": week.summary(db, time.time()),
        },
    )


async def _runs(visit: OperatorRequest) -> Response:
    return await show(visit, "runs", api.chosen_runs(visit, ROWS))


async def _run(visit: OperatorRequest) -> Response:
    gateway, name, page = visit.gateway, visit.text("run"), visit.page(MOMENTS)

    def look(db: Session) -> Report:
        run = names.find_run(db, gateway, name)
        others = runs.listing(db, gateway, Page(size=GLIMPSE), run.thread_id)
        values = {"run": runs.story(db, gateway, run, page), "others": others}
        for extension in gateway.plugins_of(PageExtension):
            values |= extension.run_report(db, run.thread_id)
        return values

    return await show(visit, "run", look)


async def _ignored(visit: OperatorRequest) -> Response:
    page, words = visit.page(ROWS), visit.text("q")
    return await show(visit, "ignored", lambda db: threads.ignored(db, visit.gateway, page, words))


async def _go_home(visit: OperatorRequest) -> Response:
    return redirect(visit, "/")


async def _sign_in(visit: OperatorRequest) -> Response:
    request = visit.request
    role = visit.access.role_of(visit.form.get("token", ""), request)
    if role is None:
        raise HTTPException(401, "That is neither the admin token nor the viewer token.")
    log.info("signed in", role=role, address=request.client and request.client.host)
    wanted = visit.form.get("next", "")
    response = redirect(visit, wanted if _is_our_page(visit.gateway, wanted) else "/")
    _set_cookie(visit, response, visit.access.new_cookie(role), SESSION_SECONDS)
    return response


async def _sign_out(visit: OperatorRequest) -> Response:
    if visit.visitor and visit.visitor.session:
        await visit.access.sign_out(visit.visitor)
    response = redirect(visit, "/")
    _set_cookie(visit, response, "", 0)
    return response


def _set_cookie(visit: OperatorRequest, response: Response, value: str, seconds: int) -> None:
    # The browser knows best whether it speaks TLS: it may have come through a tunnel.
    request, public_url = visit.request, visit.gateway.settings.server.public_url
    origin = request.headers.get("origin") or public_url or request.scope["scheme"]
    response.set_cookie(
        COOKIE,
        value,
        max_age=seconds,
        path=prefix_of(visit.gateway) or "/",
        secure=origin.startswith("https"),
        httponly=True,
        # Strict would sign out whoever follows a link from a comment.
        samesite="lax",
    )


async def _direct(directive: str, visit: OperatorRequest) -> Response:
    run = visit.text("run")
    thread = await actions.direct(visit, directive, run, run)
    # A retry makes a new run, and a thread's id leads to its latest.
    return redirect(visit, f"/runs/{thread['id' if directive == 'retry' else 'run']}")


async def _set_paused(paused: bool, visit: OperatorRequest) -> Response:
    await actions.set_paused(visit, paused)
    return redirect(visit, "/")


async def _set_draining(draining: bool, visit: OperatorRequest) -> Response:
    await actions.set_draining(visit, draining)
    return redirect(visit, "/")


async def _clear_cooldown(visit: OperatorRequest) -> Response:
    await actions.clear_cooldown(visit)
    return redirect(visit, "/")
