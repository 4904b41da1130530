"""The inbox on the status page, and the page that a channel's link leads to."""

import time
from collections.abc import Callable
from functools import partial

from sqlmodel import Session
from starlette.responses import Response
from starlette.routing import Route

from forgebot.errors import Conflict, NotFound
from forgebot.http.operator_request import AlreadyDone, NeedsConfirmation, OperatorRequest
from forgebot.reports import Report
from forgebot.services.questions import cards, links, reports, service
from forgebot.store.database import Transaction
from forgebot.web import pages
from forgebot.web.rendering import redirect, render

SHOWN = 25


def routes() -> list[Route]:
    return [
        pages.route("GET", "/inbox", "viewer", _inbox, for_people=True),
        pages.route("GET", "/inbox/{id}", "viewer", _one, for_people=True),
        pages.action("/inbox/{id}/answer", _answer, for_people=True),
        pages.action("/inbox/{id}/resolve", partial(_end, cards.close)),
        pages.route("GET", "/answer/{token}", None, _linked),
        pages.route("POST", "/answer/{token}", None, _linked),
    ]


async def _inbox(request: OperatorRequest) -> Response:
    page, state = request.page(SHOWN), request.choice("state", reports.STATES) or "open"

    def look(db: Session) -> Report:
        shown = {"state": state, "open_questions": reports.count_open(db, request.sight)}
        if state == "open":
            return shown | cards.open_cards(db, request, page)
        found = reports.listing(db, request.gateway, page, state, sight=request.sight)
        rows = (service.find(db, each["id"]) for each in found["questions"])
        return shown | found | {"questions": [cards.card(db, request.gateway, row) for row in rows]}

    return await pages.show(request, "inbox", look)


async def _one(request: OperatorRequest) -> Response:
    """Show one question by itself, for a link that asks who is there."""

    def look(db: Session) -> Report:
        question = service.find(db, request.text("id"), request.sight)
        shown = {"questions": [cards.card(db, request.gateway, question)], "next_page": None}
        return shown | {"state": question.state, "open_questions": 0, "is_single": True}

    return await pages.show(request, "inbox", look)


async def _answer(request: OperatorRequest) -> None:
    name = request.text("id")
    question = await request.gateway.db.read(lambda db: service.find(db, name, request.sight))
    if question.thread_id:
        await request.actor(question.thread_id)
    await _end(cards.answer, request)


async def _end(
    end: Callable[[OperatorRequest, Transaction, str, str, str], None], request: OperatorRequest
) -> None:
    """Answer or close the request's question, as `end` does it."""
    name, text, person = request.text("id"), request.form.get("text", ""), request.person()
    await request.write(lambda tx: end(request, tx, name, text, person))


async def _linked(request: OperatorRequest) -> Response:
    """Show the question behind an answer link, and take its answer on a POST.

    A GET changes nothing, since chats and mail scanners fetch every link that they see.
    """
    gateway, typed = request.gateway, request.form.get("text", "")

    def page(status: int, question: Report | None = None, problem: str = "") -> Response:
        values = {"question": question, "problem": problem, "token": request.text("token")}
        return render(request, "answer", {"typed": typed, **values}, status)

    held = links.read(gateway, request.text("token"))
    if held is None:
        return page(404, problem="This link is not valid. It may have been cut short.")
    if held.expires_at <= time.time():
        advice = "An open question can still be answered in its thread, or in the inbox."
        return page(410, problem=f"This link has expired. {advice}")
    if gateway.settings.channels[held.channel].links == "sign-in":
        if request.raw.method == "POST":
            return page(403, problem="This link now asks who you are. Open it again, and sign in.")
        return redirect(request, f"/inbox/{held.question_id}")

    def look(db: Session) -> Report:
        return cards.card(db, gateway, service.find(db, held.question_id))

    def store(tx: Transaction) -> Report:
        cards.answer(request, tx, held.question_id, typed, f"link:{held.channel}")
        return look(tx)

    problem = ""
    try:
        if request.raw.method == "POST":
            try:
                return page(200, await request.write(store))
            except AlreadyDone:
                return page(200, await gateway.db.read(look))
            except NeedsConfirmation as needed:
                return pages.ask_to_confirm(
                    request, str(needed), f"/answer/{request.text('token')}"
                )
            except Conflict as error:
                problem = str(error)
        question = await gateway.db.read(look)
    except NotFound:
        return page(410, problem="This question is no longer on record.")
    if question["state"] != "open":
        return page(410, question, f"This question was already {question['state']}.")
    return page(400 if problem else 200, question, problem)
