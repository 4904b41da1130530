"""The status page's core views and actions. Its script fetches these again to keep them current."""

import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import urlsplit

import structlog
from sqlmodel import Session
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from forgebot.gateway import Gateway
from forgebot.http.auth import COOKIE, Role
from forgebot.http.operator_request import (
    AlreadyDone,
    Handler,
    NeedsConfirmation,
    OperatorRequest,
    as_http_errors,
)
from forgebot.http.people import SESSION_SECONDS
from forgebot.reports import Page, Report, runs, threads, usage
from forgebot.store import flags
from forgebot.web import actions, api
from forgebot.web.extension import PageExtension, Tab
from forgebot.web.rendering import prefix_of, redirect, render

log = structlog.get_logger()

THREADS, ROWS, PREVIEW_ROWS = 25, 50, 5
TABS = (Tab(0, "Overview", "/"), Tab(20, "Runs", "/runs"), Tab(30, "Ignored", "/ignored"))
_PAGE_ADDRESS = re.compile(
    r"(?P<tab>/\w*)(?:\b/[\w.%-]+(?:/transcript|/changes)?)?(?:\?[!-~]*)?", re.ASCII
)


def routes() -> list[Route]:
    return [
        route("GET", "/", "viewer", _overview, for_people=True),
        route("GET", "/runs", "viewer", _runs, for_people=True),
        route("GET", "/ignored", "viewer", _ignored, for_people=True),
        route("GET", "/login", None, _go_home),
        route("POST", "/login", None, _sign_in),
        # Only its origin is checked, so that it works from a tab of an earlier sign-in too.
        route("POST", "/logout", None, _sign_out),
        action("/runs/{run}/stop", partial(_direct, "stop"), for_people=True),
        action("/runs/{run}/retry", partial(_direct, "retry"), for_people=True),
        action("/pause", partial(actions.set_paused, paused=True)),
        action("/resume", partial(actions.set_paused, paused=False)),
        action("/hosts/{host}/drain", partial(actions.set_draining, draining=True)),
        action("/hosts/{host}/resume", partial(actions.set_draining, draining=False)),
        action("/agents/{agent}/wake", actions.clear_cooldown),
    ]


def route(
    method: str, path: str, needed: Role | None, handler: Handler, *, for_people: bool = False
) -> Route:
    """Make a route of the page, open to the role `needed`. Errors are shown as pages.

    With `for_people`, it is also open to those who have signed in with the forge, and the handler
    must show nothing beyond `request.sight`.
    """

    async def endpoint(raw: Request) -> Response:
        request = OperatorRequest(raw)
        try:
            with as_http_errors(request.gateway):
                await request.admit(needed, for_people=for_people)
                return await handler(request)
        except HTTPException as error:
            return await _refusal(request, path, error)

    return Route(path, endpoint, methods=[method])


def action(
    path: str, act: Callable[[OperatorRequest], Awaitable[object]], *, for_people: bool = False
) -> Route:
    """Make the route of an admin's form. `act` must make its change with `request.write`.

    A form that is sent again is answered as the first was. The page's script gets JSON, and any
    other client is sent on to the form's `next` page. With `for_people`, allowed users may send it
    too, and `act` must first call `request.actor`.
    """

    async def handler(request: OperatorRequest) -> Response:
        wanted, is_repeated = _next_page(request), False
        try:
            await act(request)
        except AlreadyDone:
            is_repeated = True
        except NeedsConfirmation as needed:
            return ask_to_confirm(request, str(needed), wanted)
        if _wants_json(request):
            address = prefix_of(request.gateway) + wanted
            return JSONResponse({"next": address, "repeated": is_repeated})
        return redirect(request, wanted)

    return route("POST", path, "admin", handler, for_people=for_people)


def ask_to_confirm(request: OperatorRequest, question: str, back: str) -> Response:
    """Put `question` to the person, with a way to send the same form again as confirmed."""
    if _wants_json(request):
        return JSONResponse({"confirm": question})
    return render(
        request, "confirm", {"confirmation": question, "form": request.form, "back": back}
    )


def _wants_json(request: OperatorRequest) -> bool:
    return request.raw.method == "POST" and request.raw.headers.get("accept") == "application/json"


async def not_found(request: Request, error: Exception) -> Response:
    """Answer an unknown address with a page for browsers, and with plain text for others."""
    assert isinstance(error, HTTPException)
    if "text/html" not in request.headers.get("accept", ""):
        return PlainTextResponse(error.detail, 404)
    return await _refusal(
        OperatorRequest(request), "", HTTPException(404, "There is no page at this address.")
    )


async def _refusal(request: OperatorRequest, path: str, error: HTTPException) -> Response:
    """Show an error, or the sign-in form, which leads back to the address that was asked for."""
    raw, status = request.raw, error.status_code
    if _wants_json(request):
        signed_out = "Nothing was sent: you are signed out. Sign in in another tab, and try again."
        return JSONResponse({"error": signed_out if status == 401 else error.detail}, status)
    values: Report
    if path.startswith("/login"):
        template, values = "login", {"next": request.form.get("next", "/"), "problem": error.detail}
    elif status == 401:
        query = raw.scope["query_string"].decode("latin-1")
        wanted = path.format_map(raw.path_params) + (f"?{query}" if query else "")
        template, values = "login", {"next": wanted, "problem": ""}
    else:
        tabs = await request.gateway.db.read(partial(_tabs, request)) if request.visitor else []
        template, values = "error", {"problem": error.detail, "tabs": tabs}
        values["typed"] = request.form.get("text", "")
    if template == "login":
        values["forges"] = _forges_to_sign_in_with(request.gateway)
    return render(request, template, {"status": status, **values}, status, error.headers)


def _forges_to_sign_in_with(gateway: Gateway) -> list[tuple[str, str]]:
    """List each one's host name and link. The link is whole, since the forge sends people there."""
    server = gateway.settings.server
    return [
        (urlsplit(table.url).netloc, f"{server.public_url or server.listen.local_url}/login/{name}")
        for name, table in gateway.settings.forges.items()
        if table.oauth_client_id
    ]


def _tabs(request: OperatorRequest, db: Session) -> list[Tab]:
    def is_shown(each: PageExtension) -> bool:
        sight = request.sight
        return each.shows_tab(db) if sight.is_everything else each.shows_tab_within(db, sight)

    extensions = request.gateway.plugins_of(PageExtension)
    return sorted([*TABS, *(each.tab for each in extensions if each.tab and is_shown(each))])


def _next_page(request: OperatorRequest) -> str:
    return own_page(request, request.form.get("next", ""))


def own_page(request: OperatorRequest, address: str) -> str:
    """Return `address` if it is one of our pages, and else the overview."""
    extensions = request.gateway.plugins_of(PageExtension)
    paths = [tab.path for tab in (*TABS, *(each.tab for each in extensions if each.tab))]
    found = _PAGE_ADDRESS.fullmatch(address)
    return found[0] if found and found["tab"] in paths else "/"


async def show(
    request: OperatorRequest, template: str, look: Callable[[Session], Report]
) -> Response:
    """Render a live page from the values that `look` reads, with the navigation around it."""

    def page(db: Session) -> Response:
        shared: Report = {"seq": runs.latest_seq(db), "paused": flags.is_paused(db)}
        shared["tabs"] = _tabs(request, db)
        # Here, because a long timeline would hold up the event loop.
        return render(request, template, shared | {"page": request.number("page", 1)} | look(db))

    return await request.gateway.db.read(page)


async def _overview(request: OperatorRequest) -> Response:
    gateway, page = request.gateway, request.page(THREADS)
    state, words = request.choice("state", threads.STATES), request.search_words()
    sight = request.sight
    week: usage.WeeklyUsage = request.raw.app.state.week_within(sight)

    def look(db: Session) -> Report:
        overall, with_panels = api.state_within(db, gateway, sight)
        found = threads.busiest(db, gateway, page, state, words, sight)
        results: dict[str, str] = {}
        for extension in gateway.plugins_of(PageExtension):
            results |= extension.thread_results(db, [each["id"] for each in found["threads"]])
        return overall | {
            "with_panels": with_panels,
            "found": found,
            "results": results,
            "ignored": threads.ignored(db, gateway, Page(size=PREVIEW_ROWS), sight)["ignored"],
            "week": week.summary(db, time.time()),
        }

    return await show(request, "overview", look)


async def _runs(request: OperatorRequest) -> Response:
    return await show(request, "runs", api.chosen_runs(request, ROWS))


async def _ignored(request: OperatorRequest) -> Response:
    page, words = request.page(ROWS), request.search_words()
    return await show(
        request,
        "ignored",
        lambda db: threads.ignored(db, request.gateway, page, request.sight, words),
    )


async def _go_home(request: OperatorRequest) -> Response:
    return redirect(request, "/")


async def _sign_in(request: OperatorRequest) -> Response:
    role = request.access.role_of(request.form.get("token", ""), request.raw)
    if role is None:
        raise HTTPException(401, "That is neither the admin token nor the viewer token.")
    log.info("signed in", role=role, address=request.raw.client and request.raw.client.host)
    response = redirect(request, _next_page(request))
    set_cookie(request, response, COOKIE, request.access.new_cookie(role), SESSION_SECONDS)
    return response


async def _sign_out(request: OperatorRequest) -> Response:
    await request.access.sign_out(request.raw)
    response = redirect(request, "/")
    set_cookie(request, response, COOKIE, "", 0)
    return response


def set_cookie(
    request: OperatorRequest,
    response: Response,
    name: str,
    value: str,
    seconds: int,
    path: str = "",
) -> None:
    # The browser knows best whether it speaks TLS: it may have come through a tunnel.
    raw, public_url = request.raw, request.gateway.settings.server.public_url
    origin = raw.headers.get("origin") or public_url or raw.scope["scheme"]
    response.set_cookie(
        name,
        value,
        max_age=seconds,
        path=prefix_of(request.gateway) + path or "/",
        secure=origin.startswith("https"),
        httponly=True,
        # Strict would sign out whoever follows a link from a comment.
        samesite="lax",
    )


async def _direct(directive: str, request: OperatorRequest) -> None:
    run = request.text("run")
    # A Stop that comes just after the run's end would only mute the thread.
    await actions.direct(request, directive, run, run, if_open=directive == "stop")
