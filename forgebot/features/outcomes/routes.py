"""Serves outcomes in the API and on the page."""

import time

from sqlmodel import Session
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from forgebot.features.outcomes import sums
from forgebot.features.outcomes.reports import DEFAULT_DAYS, Period
from forgebot.http.operator_request import OperatorRequest
from forgebot.reports import Report, outcome_words
from forgebot.web import api, pages

ROWS_SHOWN = 20
MOST_DAILY_BARS = 45


def routes() -> list[Route]:
    return [
        api.route("GET", "/v1/outcomes", _summary, for_people=True),
        pages.route("GET", "/outcomes", "viewer", _page, for_people=True),
    ]


def _days(request: OperatorRequest) -> int:
    return request.number("days", DEFAULT_DAYS, most=api.LONGEST_USAGE_DAYS)


async def _summary(request: OperatorRequest) -> Response:
    days, by = _days(request), request.choice("by", sums.DIMENSIONS) or "agent"

    def look(db: Session) -> Report:
        return Period(db, request.sight, time.time(), days).summary(by)

    return JSONResponse(await request.gateway.db.read(look))


async def _page(request: OperatorRequest) -> Response:
    days = _days(request)
    step = 1 if days <= MOST_DAILY_BARS else 7

    def look(db: Session) -> Report:
        period = Period(db, request.sight, time.time(), days)
        timeline, total = period.timeline(step)
        return {
            "days": days,
            "step": step,
            "timeline": timeline,
            "total": total,
            "groups": {by: period.rows(by, ROWS_SHOWN) for by in sums.DIMENSIONS},
            "unread": period.unread(),
            "in_words": outcome_words.of,
        }

    return await pages.show(request, "outcomes", look)
