"""`POST /webhooks/{forge}`: verify, store, and only then answer."""

import structlog
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from forgebot.errors import BadSignature, MalformedDelivery
from forgebot.gateway import Gateway
from forgebot.intake.deliveries import Recorder
from forgebot.web.bodies import MIB, read_body

log = structlog.get_logger()

LARGEST_BODY = 25 * MIB


class Webhooks:
    def __init__(self, gateway: Gateway) -> None:
        self._forges = gateway.forges
        self._recorder = Recorder(gateway.db)

    async def receive(self, request: Request) -> Response:
        name = request.path_params["forge"].lower()
        forge = self._forges.get(name)
        if forge is None:
            raise HTTPException(404, "No forge has this name.")
        body = await read_body(request, LARGEST_BODY)
        try:
            delivery = forge.verify(request.headers, body)
        except BadSignature as error:
            log.warning("webhook refused", forge=name, reason=str(error))
            raise HTTPException(401, "The signature is missing or wrong.") from None
        except MalformedDelivery as error:
            log.warning("webhook refused", forge=name, reason=str(error))
            raise HTTPException(400, f"The body is malformed: {error}") from None
        await self._recorder.store(name, delivery)
        return PlainTextResponse("Stored.", 202)
