"""`/v1/questions` and `/v1/notifications`: for the operator, and for outside scripts."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, Struct
from sqlmodel import Session
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from forgebot.errors import Conflict, Refusal
from forgebot.gateway import Gateway
from forgebot.http.bodies import MIB, read_json
from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import Report, names, questions
from forgebot.runs import inbox
from forgebot.services.notify import outbox
from forgebot.services.questions import service
from forgebot.store.database import Transaction
from forgebot.web import actions, api

LONGEST_WAIT_SECONDS = 50


class _Question(Struct, forbid_unknown_fields=True):
    text: str
    options: list[str] = []
    channels: list[str] | None = None


class _Answer(Struct, forbid_unknown_fields=True):
    choice: str | int = ""
    text: str = ""


class _Notification(Struct, forbid_unknown_fields=True):
    text: Annotated[str, Meta(max_length=outbox.LONGEST_TEXT)]
    title: Annotated[str, Meta(max_length=outbox.LONGEST_TITLE)] = ""
    channels: list[str] | None = None
    key: Annotated[str, Meta(max_length=200)] = ""


def routes() -> list[Route]:
    return [
        api.route("GET", "/v1/questions", _list),
        api.route("POST", "/v1/questions", _ask),
        api.route("GET", "/v1/questions/{id}", _one),
        api.route("POST", "/v1/questions/{id}/answer", _answer),
        api.route("POST", "/v1/questions/{id}/resolve", _resolve),
        api.route("POST", "/v1/notifications", _tell),
    ]


async def _list(visit: OperatorRequest) -> Response:
    gateway, page, name = visit.gateway, visit.page(api.PAGE), visit.text("thread")
    state = visit.choice("state", questions.STATES) or "open"

    def look(db: Session) -> Report:
        thread_id = names.find_thread(db, gateway, name).id if name else None
        return questions.listing(db, gateway, page, state, thread_id)

    return JSONResponse(await gateway.db.read(look))


async def _one(visit: OperatorRequest) -> Response:
    gateway, name = visit.gateway, visit.text("id")
    seconds = visit.number("wait", 0, least=0, most=LONGEST_WAIT_SECONDS)

    def look(db: Session) -> Report:
        return questions.one(db, gateway, service.find(db, name))

    with gateway.db.listen("questions") as changed:
        question = await gateway.db.read(look)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while question["state"] == "open" and not gateway.closing:
                    await changed.wait()
                    changed.clear()
                    question = await gateway.db.read(look)
    return JSONResponse(question)


async def _ask(visit: OperatorRequest) -> Response:
    gateway, given = visit.gateway, await read_json(visit.request, _Question, MIB)
    channels = _known(gateway, given.channels)

    def store(tx: Transaction) -> tuple[Report, bool]:
        # A script branches on the options that it gave, so it gets nothing else.
        question, is_new = service.ask(
            gateway,
            tx,
            service.SCRIPT,
            given.text,
            given.options,
            takes_any_text=False,
            channels=channels,
        )
        return questions.one(tx, gateway, question), is_new

    try:
        question, is_new = await gateway.db.write(store)
    except Refusal as error:
        raise HTTPException(400, str(error)) from None
    return JSONResponse(question, 201 if is_new else 200)


async def _answer(visit: OperatorRequest) -> Response:
    gateway, name, person = visit.gateway, visit.text("id"), actions.person_of(visit)
    given = await read_json(visit.request, _Answer, MIB)

    def store(tx: Transaction) -> Report:
        question = service.choose(gateway, tx, name, str(given.choice), given.text, person)
        return questions.one(tx, gateway, question)

    return JSONResponse(await gateway.db.write(store))


async def _resolve(visit: OperatorRequest) -> Response:
    gateway, name, person = visit.gateway, visit.text("id"), actions.person_of(visit)
    reason = visit.text("reason")

    def store(tx: Transaction) -> Report:
        return questions.one(tx, gateway, service.close(gateway, tx, name, reason, person))

    return JSONResponse(await gateway.db.write(store))


async def _tell(visit: OperatorRequest) -> Response:
    gateway, given = visit.gateway, await read_json(visit.request, _Notification, MIB)
    if not given.text.strip():
        raise HTTPException(400, "There is no text to send.")
    if not gateway.settings.channels:
        raise Conflict("No channel is configured. Add a [channels.NAME] table with its url.")
    if gateway.dry_run:
        raise Conflict("This gateway is a dry run, which sends nothing.")
    channels, key = _known(gateway, given.channels), f"tell/{given.key or inbox.new_id()}"
    title = given.title.strip() or "forgebot"
    sent = await gateway.db.write(
        lambda tx: outbox.send(gateway, tx, key, title, given.text, channels)
    )
    return JSONResponse({"channels": sent}, 202)


def _known(gateway: Gateway, channels: Sequence[str] | None) -> list[str] | None:
    if channels is None:
        return None
    wanted, known = [name.strip().lower() for name in channels], gateway.settings.channels
    if unknown := [name for name in wanted if name not in known]:
        there = f"There are: {', '.join(known)}." if known else "There are none."
        raise HTTPException(400, f"No channel is called {unknown[0][:80]}. {there}")
    return wanted
