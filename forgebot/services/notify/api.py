"""`/v1/notifications`: lets the operator and outside scripts send a text to the channels."""

from typing import Annotated

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from forgebot.errors import Conflict
from forgebot.http.bodies import MIB, read_json
from forgebot.http.operator_request import OperatorRequest
from forgebot.runs import inbox
from forgebot.services.notify import outbox
from forgebot.services.questions.api import known_channels
from forgebot.web import api


class _Notification(Struct, forbid_unknown_fields=True):
    """The body of a request to send a notification."""

    text: Annotated[str, Meta(max_length=outbox.LONGEST_TEXT)]
    title: Annotated[str, Meta(max_length=outbox.LONGEST_TITLE)] = ""
    channels: list[str] | None = None
    key: Annotated[str, Meta(max_length=200)] = ""


def routes() -> list[Route]:
    return [api.route("POST", "/v1/notifications", _tell)]


async def _tell(request: OperatorRequest) -> Response:
    gateway, given = request.gateway, await read_json(request.raw, _Notification, MIB)
    if not given.text.strip():
        raise HTTPException(400, "There is no text to send.")
    if not gateway.settings.channels:
        raise Conflict("No channel is configured. Add a [channels.NAME] table with its url.")
    if gateway.dry_run:
        raise Conflict("This gateway is a dry run, which sends nothing.")
    channels = known_channels(gateway, given.channels)
    key = f"tell/{given.key or inbox.new_id()}"
    title = given.title.strip() or "forgebot"
    sent = await gateway.db.write(
        lambda tx: outbox.send(gateway, tx, key, title, given.text, channels)
    )
    return JSONResponse({"channels": sent}, 202)
