"""The internal listener's routes, and how its errors become answers."""

import structlog
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from forgebot.errors import ForgebotError, ForgeError, Refusal
from forgebot.gateway import Gateway
from forgebot.proxy import api, git, labels, lfs, pulls, runner, thread
from forgebot.proxy.abandoning import abandoning
from forgebot.proxy.auth import gateway_of
from forgebot.proxy.capabilities import Capabilities
from forgebot.proxy.logins import MaskLogins

log = structlog.get_logger()

# Git and LFS act on these, and trying again would not help. Never 401, which would tell git or
# the runner that the run's own token is dead.
_PASSED_ON = (403, 404, 413, 416, 422, 501, 507, 509)
_REPO = "/git/{name:path}"
_ROUTES = [
    Route("/runner/commands", runner.commands),
    Route("/runner/events", runner.events, methods=["POST"]),
    Route("/agent/view", thread.view),
    Route("/agent/checks", thread.checks),
    Route("/agent/attachment", thread.download),
    Route("/agent/attachment", thread.upload, methods=["POST"]),
    Route("/agent/reply", thread.reply, methods=["POST"]),
    Route("/agent/label", labels.label, methods=["POST"]),
    Route("/agent/pr", pulls.open_pull, methods=["POST"]),
    Route("/agent/api", api.call, methods=["POST"]),
    Route(f"{_REPO}/info/refs", git.advertise),
    Route(f"{_REPO}/{git.FETCH}", git.fetch, methods=["POST"]),
    Route(f"{_REPO}/{git.PUSH}", git.receive, methods=["POST"]),
    Route(f"{_REPO}/info/lfs/objects/batch", lfs.batch, methods=["POST"]),
    Route(f"{_REPO}/info/lfs/objects/transfer", lfs.transfer, methods=["GET", "PUT", "POST"]),
    Route(f"{_REPO}/info/lfs/locks/verify", lfs.verify_locks, methods=["POST"]),
]


def create(gateway: Gateway) -> Starlette:
    """Build the internal listener's application, with the routes that plugins add."""
    more = [route for plugin in gateway.plugins for route in plugin.internal_routes()]
    app = Starlette(
        routes=[*_ROUTES, *more],
        middleware=[Middleware(abandoning, gateway), Middleware(MaskLogins)],
        exception_handlers={ForgebotError: _explain, ClientDisconnect: _hung_up},
    )
    app.state.gateway, app.state.capabilities = gateway, Capabilities()
    return app


async def _explain(request: Request, error: Exception) -> Response:
    reason = gateway_of(request).mask(str(error))
    if isinstance(error, Refusal):
        status = 403
    elif isinstance(error, ForgeError):
        status = error.status if error.status in _PASSED_ON else 502
        reason = f"The forge did not take the request: {reason}"
    else:
        status = 503
    log.warning(
        "refused" if status == 403 else "proxy failed", path=request.url.path, reason=reason
    )
    if "/info/lfs/" in request.url.path:
        return JSONResponse({"message": reason}, status, media_type=lfs.MEDIA_TYPE)
    return PlainTextResponse(f"{reason}\n", status)


async def _hung_up(request: Request, error: Exception) -> Response:
    return Response(status_code=400)
