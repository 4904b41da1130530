"""Assembles the public listener's routes, and adds security headers to every response."""

from functools import lru_cache
from urllib.parse import unquote

import structlog
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from forgebot.gateway import Gateway
from forgebot.http.auth import Access
from forgebot.reports import usage
from forgebot.store.database import StoreUnavailable
from forgebot.web import api, pages, probes, rendering, sign_in, story
from forgebot.web.webhooks import Webhooks

log = structlog.get_logger()

SIGHTS_REMEMBERED = 256
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    b"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = (
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
)


def create(gateway: Gateway) -> Starlette:
    """Build the public listener's application, with the routes of every plugin."""
    routes: list[BaseRoute] = [
        Route("/webhooks/{forge}", Webhooks(gateway).receive, methods=["POST"]),
        Route("/healthz", probes.alive),
        Route("/readyz", (readiness := probes.Readiness(gateway)).answer),
        Route("/readyz/gateway", readiness.for_balancer),
        Route("/static/{name}", rendering.asset),
        *api.routes(),
        *pages.routes(),
        *story.routes(gateway),
        *sign_in.routes(),
        *(route for plugin in gateway.plugins for route in plugin.routes()),
    ]
    if prefix := rendering.prefix_of(gateway):
        # Some proxies strip the prefix and some pass it on. Links carry it either way.
        path, below = unquote(prefix), Router(list(routes), redirect_slashes=False)
        routes += [Route(path, RedirectResponse(f"{prefix}/")), Mount(path, below)]
    app = Starlette(
        routes=routes,
        middleware=[Middleware(_with_headers)],
        exception_handlers={StoreUnavailable: _store_unavailable, 404: pages.not_found},
    )
    # Such a redirect would name the address behind the proxy.
    app.router.redirect_slashes = False
    app.state.gateway, app.state.access = gateway, Access(gateway)
    app.state.week_within = lru_cache(SIGHTS_REMEMBERED)(usage.WeeklyUsage)
    return app


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        async def adding(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = dict(message["headers"])
                more = (header for header in _HEADERS if header[0] not in own)
                message["headers"] = [*message["headers"], *more]
            await send(message)

        await app(scope, receive, adding)

    return answer


async def _store_unavailable(request: Request, error: Exception) -> Response:
    log.error("database unavailable", error=str(error))
    return PlainTextResponse("The database is unavailable.", 503)
