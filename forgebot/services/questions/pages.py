"""The inbox on the status page, and the page that a channel's link leads to."""

import re
import time

from sqlmodel import Session
from starlette.responses import Response
from starlette.routing import Route

from forgebot.errors import Conflict, NotFound
from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import Report
from forgebot.services.questions import links, reports, service
from forgebot.store.database import Transaction
from forgebot.web import actions, pages
from forgebot.web.rendering import redirect, render

SHOWN = 25
_RUN = re.compile(r"[\w-]{1,40}", re.ASCII)


def routes() -> list[Route]:
    return [
        pages.route("GET", "/inbox", "viewer", _inbox),
        pages.route("POST", "/inbox/{id}/answer", "admin", _answer),
        pages.route("POST", "/inbox/{id}/resolve", "admin", _resolve),
        pages.route("GET", "/answer/{token}", None, _linked),
        pages.route("POST", "/answer/{token}", None, _linked),
    ]


async def _inbox(request: OperatorRequest) -> Response:
    page, state = request.page(SHOWN), request.choice("state", reports.STATES) or "open"
    return await pages.show(
        request,
        "inbox",
        lambda db: {
            "state": state,
            "open_questions": reports.count_open(db),
            **reports.listing(db, request.gateway, page, state),
        },
    )


async def _answer(request: OperatorRequest) -> Response:
    gateway, name, person = request.gateway, request.text("id"), actions.person_of(request)
    await gateway.db.write(lambda tx: service.choose(gateway, tx, name, *_given(request), person))
    return _back(request)


async def _resolve(request: OperatorRequest) -> Response:
    gateway, name, person = request.gateway, request.text("id"), actions.person_of(request)
    await gateway.db.write(lambda tx: service.close(gateway, tx, name, _given(request)[1], person))
    return _back(request)


def _given(request: OperatorRequest) -> tuple[str, str]:
    return request.form.get("choice", ""), request.form.get("text", "").replace("\r\n", "\n")


def _back(request: OperatorRequest) -> Response:
    thread = request.form.get("thread", "")
    # An answer makes a new run, and a thread's id leads to its latest.
    return redirect(request, f"/runs/{thread}" if _RUN.fullmatch(thread) else "/inbox")


async def _linked(request: OperatorRequest) -> Response:
    """Show the question behind an answer link, and take its answer on a POST.

    A GET changes nothing, since chats and mail scanners fetch every link that they see.
    """
    gateway = request.gateway

    def page(status: int, question: Report | None = None, problem: str = "") -> Response:
        values = {"question": question, "problem": problem, "token": request.text("token")}
        return render(request, "answer", {"typed": _given(request)[1], **values}, status)

    held = links.read(gateway, request.text("token"))
    if held is None:
        return page(404, problem="This link is not valid. It may have been cut short.")
    if held.expires_at <= time.time():
        advice = "An open question can still be answered in its thread, or in the inbox."
        return page(410, problem=f"This link has expired. {advice}")

    def look(db: Session) -> Report:
        return reports.one(db, gateway, service.find(db, held.question_id))

    def store(tx: Transaction) -> Report:
        service.choose(gateway, tx, held.question_id, *_given(request), f"link:{held.channel}")
        return look(tx)

    problem = ""
    try:
        if request.raw.method == "POST":
            try:
                return page(200, await gateway.db.write(store))
            except Conflict as error:
                problem = str(error)
        question = await gateway.db.read(look)
    except NotFound:
        return page(410, problem="This question is no longer on record.")
    if question["state"] != "open":
        return page(410, question, f"This question was already {question['state']}.")
    return page(400 if problem else 200, question, problem)
