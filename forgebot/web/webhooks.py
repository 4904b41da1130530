"""Serves `POST /webhooks/{forge}`: verifies a webhook, stores it, and only then answers."""

import time

import structlog
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from forgebot.errors import BadSignature, MalformedWebhook
from forgebot.forges.base import Forge
from forgebot.forges.model import Webhook
from forgebot.gateway import Gateway
from forgebot.http.bodies import MIB, Budget, read_body

log = structlog.get_logger()

LARGEST_BODY = 25 * MIB
IN_FLIGHT = 96 * MIB


class Webhooks:
    """Receives the webhooks of every forge, within one shared memory budget."""

    def __init__(self, gateway: Gateway) -> None:
        self._forges = gateway.forges
        self._recorder = gateway.recorder
        self._budget = Budget(IN_FLIGHT)

    async def receive(self, request: Request) -> Response:
        name = request.path_params["forge"].lower()
        forge = self._forges.get(name)
        if forge is None:
            raise HTTPException(404, "No forge has this name.")
        with self._budget.share() as take:
            body = await read_body(request, LARGEST_BODY, take)
            await self._recorder.store(name, self._verified(forge, request, body))
        return PlainTextResponse("Stored.", 202)

    def _verified(self, forge: Forge, request: Request, body: bytes) -> Webhook:
        try:
            return forge.verify(request.headers, body)
        except BadSignature as error:
            log.warning("webhook refused", forge=forge.name, reason=str(error))
            self._recorder.refused_at[forge.name] = time.time()
            raise HTTPException(401, "The signature is missing or wrong.") from None
        except MalformedWebhook as error:
            log.warning("webhook refused", forge=forge.name, reason=str(error))
            raise HTTPException(400, f"The body is malformed: {error}") from None
