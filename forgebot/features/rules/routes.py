"""The rules' part of the operator's API and of the page. docs/http.md describes it."""

import time
from functools import partial

import structlog
from msgspec.structs import replace
from sqlmodel import col, delete
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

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
from forgebot.web import actions, api, pages
from forgebot.web.rendering import redirect

log = structlog.get_logger()

EVENTS_SHOWN = 25
LATEST_MOMENT = 2**35


def routes() -> list[BaseRoute]:
    found: list[BaseRoute] = [
        Route("/v1/events", receiving.Receiver().receive, methods=["POST"]),
        api.route("GET", "/v1/events", _events),
        api.route("POST", "/v1/emit", _emit),
        api.route("GET", "/v1/rules", _rules),
        pages.route("GET", "/rules", "viewer", _page),
    ]
    for action in _ACTIONS:
        found.append(api.route("POST", f"/v1/rules/{{rule}}/{action}", partial(_answer, action)))
        found.append(
            pages.route("POST", f"/rules/{{rule}}/{action}", "admin", partial(_go, action))
        )
    return found


async def _rules(visit: OperatorRequest) -> Response:
    gateway = visit.gateway
    return JSONResponse({"rules": await gateway.db.read(lambda db: reports.rules(db, gateway))})


async def _events(visit: OperatorRequest) -> Response:
    gateway, page = visit.gateway, visit.page(api.PAGE)
    return JSONResponse(await gateway.db.read(lambda db: reports.events(db, gateway, page)))


async def _page(visit: OperatorRequest) -> Response:
    gateway, page = visit.gateway, visit.page(EVENTS_SHOWN)
    return await pages.show(
        visit,
        "rules",
        lambda db: {"rules": reports.rules(db, gateway), **reports.events(db, gateway, page)},
    )


async def _emit(visit: OperatorRequest) -> Response:
    gateway, event = visit.gateway, await receiving.read(visit.request, "")
    source = str(event.more.get("source") or "").lower()
    if source and source not in gateway.settings.source_names():
        raise NotFound(f"No source is called {source}.")
    event = replace(event, source=source)
    for rule in matching.takers(gateway.settings, event):
        _require_repo(visit, rule, event)
    log.info("operator", action="emit", person=actions.person_of(visit), type=event.type)
    return await receiving.store(gateway, event)


async def _answer(action: str, visit: OperatorRequest) -> Response:
    return JSONResponse(await _act(action, visit), 202 if action == "run" else 200)


async def _go(action: str, visit: OperatorRequest) -> Response:
    await _act(action, visit)
    return redirect(visit, "/rules")


async def _act(action: str, visit: OperatorRequest) -> Report:
    name, person = visit.text("rule").lower(), actions.person_of(visit)

    def change(tx: Transaction) -> Report:
        settings, now = visit.gateway.settings, time.time()
        # What was due before this moment is not the action's to hold or to let go.
        timetable.tick(settings, tx, now)
        row = tx.get(RuleRow, name)
        if row is None or not (settings.rule(name) or action == "resume"):
            raise NotFound(_unknown(settings, name))
        done = _ACTIONS[action](visit, tx, row, now)
        tx.wake("cron:")
        paused = timetable.is_paused(row, now)
        return {"rule": name, "paused": paused, "waiting": jobs.waiting(tx, name), **done}

    done = await visit.gateway.db.write(change)
    log.info("operator", action=f"{action} rule", person=person, rule=name)
    return done


def _unknown(settings: Settings, name: str) -> str:
    known = ", ".join(rule.name for rule in settings.rules) or "none"
    return f"No rule is called {name}. The gateway has {known}."


def _pause(visit: OperatorRequest, tx: Transaction, row: RuleRow, now: float) -> Report:
    until = visit.number("until", 0, 0, LATEST_MOMENT) or None
    if until and until <= now:
        raise HTTPException(400, "until has already passed.")
    row.paused_by, row.paused_until = actions.person_of(visit), until
    row.reason = visit.text("reason")
    return {"until": until}


def _resume(visit: OperatorRequest, tx: Transaction, row: RuleRow, now: float) -> Report:
    timetable.resume(row)
    held = delete(JobRow).where(col(JobRow.rule) == row.name, col(JobRow.state) == "waiting")
    drops = visit.choice("drop", ["true", "false"]) == "true"
    return {"dropped": tx.exec(held).rowcount if drops else 0}


def _run(visit: OperatorRequest, tx: Transaction, row: RuleRow, now: float) -> Report:
    settings = visit.gateway.settings
    rule = settings.rule(row.name)
    assert rule
    given = {"id": inbox.new_id(), "type": "manual", "subject": visit.text("subject")}
    try:
        event = from_json({**given, "data": {"by": actions.person_of(visit)}}, "operator")
    except BadEvent as error:
        raise HTTPException(400, f"{error}.") from None
    _require_repo(visit, rule, event)
    try:
        jobs.accept(settings, tx, event, [rule], now, forced=True)
    except jobs.Backlog as error:
        raise Conflict(f"{error}.") from None
    return {}


def _require_repo(visit: OperatorRequest, rule: Rule, event: Event) -> None:
    forge, repo = visit.gateway.settings.repo_of(rule)
    if matching.is_elsewhere(visit.gateway.settings, rule, event):
        raise Conflict(f"The rule {rule.name} works in {forge}:{repo}. That subject is elsewhere.")
    ref = names.ref_of(visit.gateway, event.subject)
    if any(sign in repo for sign in "*?") and not (ref and ref.forge in (None, forge)):
        example = f"{forge}:OWNER/NAME#NUMBER"
        raise Conflict(f"The rule {rule.name} has no one repository. Give a subject: {example}.")


_ACTIONS = {"pause": _pause, "resume": _resume, "run": _run}
