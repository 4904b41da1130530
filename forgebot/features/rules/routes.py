"""The rules' part of the operator's API and of the page, which docs/reference/http.md describes."""

import time
from functools import partial

import structlog
from msgspec.structs import replace
from sqlmodel import Session, col, delete
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from forgebot.config import cron
from forgebot.config.rules import Rule
from forgebot.config.settings import Settings
from forgebot.errors import Conflict, NotFound
from forgebot.features.rules import jobs, matching, receiving, reports, timetable
from forgebot.features.rules.events import BadEvent, Event, from_json
from forgebot.features.rules.tables import JobRow, RuleRow
from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import Report, names
from forgebot.runs import inbox
from forgebot.store.database import Transaction
from forgebot.web import api, pages

log = structlog.get_logger()

EVENTS_SHOWN = 25
LATEST_MOMENT = 2**35


def routes() -> list[BaseRoute]:
    receiver = receiving.Receiver()
    found: list[BaseRoute] = [
        Route("/v1/events", receiver.receive, methods=["POST"]),
        Route("/v1/sources/{name}", receiver.receive_mapped, methods=["POST"]),
        api.route("GET", "/v1/events", _events),
        api.route("POST", "/v1/emit", _emit),
        api.route("GET", "/v1/rules", _rules, for_people=True),
        pages.route("GET", "/rules", "viewer", _page, for_people=True),
    ]
    for action in _ACTIONS:
        found.append(api.route("POST", f"/v1/rules/{{rule}}/{action}", partial(_answer, action)))
        found.append(pages.action(f"/rules/{{rule}}/{action}", partial(_act, action)))
    return found


async def _rules(request: OperatorRequest) -> Response:
    gateway = request.gateway
    return JSONResponse(
        {"rules": await gateway.db.read(lambda db: reports.rules(db, gateway, request.sight))}
    )


async def _events(request: OperatorRequest) -> Response:
    gateway, page = request.gateway, request.page(api.PAGE)
    return JSONResponse(await gateway.db.read(lambda db: reports.events(db, gateway, page)))


async def _page(request: OperatorRequest) -> Response:
    gateway, page = request.gateway, request.page(EVENTS_SHOWN)

    def look(db: Session) -> Report:
        return {
            "rules": reports.rules(db, gateway, request.sight),
            **reports.events(db, gateway, page, request.sight),
            "config_problem": gateway.config_problem if request.sight.is_everything else None,
            "on_the_clock": cron.on_the_clock,
        }

    return await pages.show(request, "rules", look)


async def _emit(request: OperatorRequest) -> Response:
    gateway, event = request.gateway, await receiving.read(request.raw, "")
    source = str(event.more.get("source") or "").lower()
    if source and source not in gateway.settings.source_names():
        raise NotFound(f"No source is called {source}.")
    event = replace(event, source=source)
    for rule in matching.takers(gateway.settings, event):
        _require_repo(request, rule, event)
    log.info("operator", action="emit", person=request.person(), type=event.type)
    return await receiving.store(gateway, event)


async def _answer(action: str, request: OperatorRequest) -> Response:
    return JSONResponse(await _act(action, request), 202 if action == "run" else 200)


async def _act(action: str, request: OperatorRequest) -> Report:
    """Pause, resume or run the request's rule, and report how it stands then."""
    name, person = request.text("rule").lower(), request.person()

    def change(tx: Transaction) -> Report:
        settings, now = request.gateway.settings, time.time()
        # What was due before this moment is not the action's to hold or to let go.
        timetable.tick(settings, tx, now)
        row = tx.get(RuleRow, name)
        if row is None or not (settings.rule(name) or action == "resume"):
            raise NotFound(_unknown(settings, name))
        done = _ACTIONS[action](request, tx, row, now)
        tx.wake("cron:")
        paused = timetable.is_paused(row, now)
        return {"rule": name, "paused": paused, "waiting": jobs.waiting(tx, name), **done}

    done = await request.write(change)
    log.info("operator", action=f"{action} rule", person=person, rule=name)
    return done


def _unknown(settings: Settings, name: str) -> str:
    known = ", ".join(rule.name for rule in settings.rules) or "none"
    return f"No rule is called {name}. The gateway has {known}."


def _pause(request: OperatorRequest, tx: Transaction, row: RuleRow, now: float) -> Report:
    until = request.number("until", 0, 0, LATEST_MOMENT) or None
    if until and until <= now:
        raise HTTPException(400, "until has already passed.")
    row.paused_by, row.paused_until = request.person(), until
    row.reason = request.text("reason")
    return {"until": until}


def _resume(request: OperatorRequest, tx: Transaction, row: RuleRow, now: float) -> Report:
    timetable.resume(row)
    held = delete(JobRow).where(col(JobRow.rule) == row.name, col(JobRow.state) == "waiting")
    drops = request.choice("drop", ["true", "false"]) == "true"
    return {"dropped": tx.exec(held).rowcount if drops else 0}


def _run(request: OperatorRequest, tx: Transaction, row: RuleRow, now: float) -> Report:
    settings = request.gateway.settings
    rule = settings.rule(row.name)
    assert rule
    given = {"id": inbox.new_id(), "type": "manual", "subject": request.text("subject")}
    try:
        event = from_json({**given, "data": {"by": request.person()}}, "operator")
    except BadEvent as error:
        raise HTTPException(400, f"{error}.") from None
    _require_repo(request, rule, event)
    try:
        jobs.accept(settings, tx, event, [rule], now, forced=True)
    except jobs.Backlog as error:
        raise Conflict(f"{error}.") from None
    return {}


def _require_repo(request: OperatorRequest, rule: Rule, event: Event) -> None:
    """Refuse an operator's event unless it is clear in which repository the rule would work."""
    forge, repo = request.gateway.settings.repo_of(rule)
    if matching.is_elsewhere(request.gateway.settings, rule, event):
        raise Conflict(f"The rule {rule.name} works in {forge}:{repo}. That subject is elsewhere.")
    ref = names.ref_of(request.gateway, event.subject)
    if any(sign in repo for sign in "*?") and not (ref and ref.forge in (None, forge)):
        example = f"{forge}:OWNER/NAME#NUMBER"
        raise Conflict(f"The rule {rule.name} has no one repository. Give a subject: {example}.")


_ACTIONS = {"pause": _pause, "resume": _resume, "run": _run}
