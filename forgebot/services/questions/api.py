"""`/v1/questions`: lets the operator and outside scripts ask, read and answer questions."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct
from sqlmodel import Session
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from forgebot.errors import Refusal
from forgebot.gateway import Gateway
from forgebot.http.bodies import MIB, read_json
from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import Report, names
from forgebot.services.questions import reports, service
from forgebot.services.questions.askers import SCRIPT
from forgebot.store.database import Transaction
from forgebot.web import api

LONGEST_WAIT_SECONDS = 50


class _Question(Struct, forbid_unknown_fields=True):
    """The body of a script's request to ask a question."""

    text: str
    options: list[str] = []
    channels: list[str] | None = None


class _Answer(Struct, forbid_unknown_fields=True):
    """The body of an answer: an option or its number, and free text."""

    choice: str | int = ""
    text: str = ""


def routes() -> list[Route]:
    return [
        api.route("GET", "/v1/questions", _list, for_people=True),
        api.route("POST", "/v1/questions", _ask),
        api.route("GET", "/v1/questions/{id}", _one, for_people=True),
        api.route("POST", "/v1/questions/{id}/answer", _answer),
        api.route("POST", "/v1/questions/{id}/resolve", _resolve),
    ]


async def _list(request: OperatorRequest) -> Response:
    gateway, page, name = request.gateway, request.page(api.PAGE), request.text("thread")
    state = request.choice("state", reports.STATES) or "open"

    def look(db: Session) -> Report:
        thread_id = names.find_thread(db, gateway, name, request.sight).id if name else None
        return reports.listing(db, gateway, page, state, thread_id, sight=request.sight)

    return JSONResponse(await gateway.db.read(look))


async def _one(request: OperatorRequest) -> Response:
    """Return one question. With `wait`, first wait that many seconds for it to end."""
    gateway, name = request.gateway, request.text("id")
    seconds = request.number("wait", 0, least=0, most=LONGEST_WAIT_SECONDS)

    def look(db: Session) -> Report:
        return reports.one(db, gateway, service.find(db, name, request.sight))

    with gateway.db.listen("questions") as changed:
        question = await gateway.db.read(look)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while question["state"] == "open" and not gateway.closing:
                    await changed.wait()
                    changed.clear()
                    question = await gateway.db.read(look)
    return JSONResponse(question)


async def _ask(request: OperatorRequest) -> Response:
    gateway, given = request.gateway, await read_json(request.raw, _Question, MIB)
    channels = known_channels(gateway, given.channels)

    def store(tx: Transaction) -> tuple[Report, bool]:
        # A script branches on the options that it gave, so it gets nothing else.
        text, options = given.text, given.options
        question, is_new = service.ask(
            gateway, tx, SCRIPT, text, options, takes_any_text=False, channels=channels
        )
        return reports.one(tx, gateway, question), is_new

    try:
        question, is_new = await gateway.db.write(store)
    except Refusal as error:
        raise HTTPException(400, str(error)) from None
    return JSONResponse(question, 201 if is_new else 200)


async def _answer(request: OperatorRequest) -> Response:
    gateway, name, person = request.gateway, request.text("id"), request.person()
    given = await read_json(request.raw, _Answer, MIB)

    def store(tx: Transaction) -> Report:
        question = service.choose(gateway, tx, name, str(given.choice), given.text, person)
        return reports.one(tx, gateway, question)

    return JSONResponse(await gateway.db.write(store))


async def _resolve(request: OperatorRequest) -> Response:
    gateway, name, person = request.gateway, request.text("id"), request.person()
    reason = request.text("reason")

    def store(tx: Transaction) -> Report:
        return reports.one(tx, gateway, service.close(gateway, tx, name, reason, person))

    return JSONResponse(await gateway.db.write(store))


def known_channels(gateway: Gateway, channels: Sequence[str] | None) -> list[str] | None:
    """Normalise the channel names of a request, and refuse one that is not configured."""
    if channels is None:
        return None
    wanted, known = [name.strip().lower() for name in channels], gateway.settings.channels
    if unknown := [name for name in wanted if name not in known]:
        there = f"There are: {', '.join(known)}." if known else "There are none."
        raise HTTPException(400, f"No channel is called {unknown[0][:80]}. {there}")
    return wanted
