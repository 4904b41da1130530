"""The public listener's routes."""

import structlog
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from forgebot.gateway import Gateway
from forgebot.store.database import StoreUnavailable
from forgebot.web import state
from forgebot.web.webhooks import Webhooks

log = structlog.get_logger()


def create(gateway: Gateway) -> Starlette:
    routes = [
        Route("/webhooks/{forge}", Webhooks(gateway).receive, methods=["POST"]),
        Route("/healthz", _alive),
        Route("/v1/state", state.state),
    ]
    app = Starlette(routes=routes, exception_handlers={StoreUnavailable: _store_unavailable})
    app.state.gateway = gateway
    return app


async def _alive(request: Request) -> Response:
    return PlainTextResponse("ok")


async def _store_unavailable(request: Request, error: Exception) -> Response:
    log.error("database unavailable", error=str(error))
    return PlainTextResponse("The database is unavailable.", 503)
